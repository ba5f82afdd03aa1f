#include "bindings/bind.h"

namespace sampan::python {

void bind_image(nb::module_& /*module*/) {}

}  // namespace sampan::python
