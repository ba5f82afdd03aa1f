#include "bindings/bind.h"

namespace sampan::python {

void bind_matrix(nb::module_& /*module*/) {}

}  // namespace sampan::python
