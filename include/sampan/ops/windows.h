#pragma once

#include "sampan/tensor.h"

// Views whose elements may overlap. Those that do take no write that autograd or a capture must follow.
namespace sampan {

// Replaces an axis with several. The element at (i, j, ...) is x's at `offset + i * steps[0] + j * steps[1] + ...`.
Tensor lattice(const Tensor& x, int64_t axis, const Shape& sizes, const Ints& steps, int64_t offset = 0);
// The windows of that size, `step` apart. They take the place of the axis, and their elements are a new last one.
Tensor windows(const Tensor& x, int64_t axis, Size size, int64_t step);

}  // namespace sampan
