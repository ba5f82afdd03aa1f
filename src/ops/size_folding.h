#pragma once

#include "graph/capture.h"

namespace sampan {

// The elements of a tensor that has data.
Shape read_sizes(const Tensor& x);

// Follows shape arithmetic back to sizes, so that `shape(x)[0] * 2` is an expression and not a fresh symbol. An element
// that only a run can tell is `Size::unknown()`. Booleans are 0 and 1.
Shape folded_sizes(const Capture& capture, ValueId value);

}  // namespace sampan
