#pragma once

#include "bindings/bind.h"

namespace sampan::python {

// Gives the Tensor class, which must be bound already, its square brackets.
void bind_subscript(nb::module_& module);

}  // namespace sampan::python
