#pragma once

#include "bindings/bind.h"

namespace sampan::python {

void bind_special(nb::module_& module);

}  // namespace sampan::python
