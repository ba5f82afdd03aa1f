#pragma once

#include "sampan/size.h"

namespace sampan::compiler {

// Whether the sizes are the same expressions, or agree on a sample of values for their symbols: a strided convolution
// and a pooling spell one size in two ways. Use it only for a node whose shape rule checks the sizes as it runs.
bool seem_equal(const Shape& a, const Shape& b);

}  // namespace sampan::compiler
