#include "bindings/bind.h"

namespace sampan::python {

void bind_convolution(nb::module_& /*module*/) {}

}  // namespace sampan::python
