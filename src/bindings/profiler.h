#pragma once

#include "bindings/bind.h"

namespace sampan::python {

void bind_profiler(nb::module_& module);

}  // namespace sampan::python
