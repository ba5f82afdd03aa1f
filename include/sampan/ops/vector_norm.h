#pragma once

#include "sampan/tensor.h"

namespace sampan {

// The p-th root of the sum of |x|^p. For p = 0 it counts the nonzero elements, and for an infinite p it takes the
// largest or smallest magnitude. No axes means all of them. The gradient of a zero norm is zero.
Tensor vector_norm(const Tensor& x, double p = 2, const Ints& axes = {}, bool keepdim = false);

}  // namespace sampan
