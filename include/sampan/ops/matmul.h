#pragma once

#include "sampan/tensor.h"

namespace sampan {

// As in NumPy: leading axes broadcast, and a vector gains an axis that the result loses. The flags swap the last two
// axes first, and leave a vector alone.
Tensor matmul(const Tensor& x, const Tensor& y, bool transpose_x = false, bool transpose_y = false);
// x weight + bias, where weight is [inputs, outputs].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace sampan
