#include "bindings/bind.h"

namespace sampan::python {

void bind_indexing(nb::module_& /*module*/) {}

}  // namespace sampan::python
