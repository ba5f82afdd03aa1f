#include "bindings/bind.h"

namespace sampan::python {

void bind_models(nb::module_& /*module*/) {}

}  // namespace sampan::python
