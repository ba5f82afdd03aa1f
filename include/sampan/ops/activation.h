#pragma once

#include "sampan/tensor.h"

namespace sampan {

Tensor relu(const Tensor& x);
Tensor relu6(const Tensor& x);
// With a tensor for the slope, which broadcasts, this is PReLU.
Tensor leaky_relu(const Tensor& x, const Operand& slope);
Tensor elu(const Tensor& x, double alpha);
Tensor gelu(const Tensor& x, bool approximate = false);
Tensor silu(const Tensor& x);
Tensor mish(const Tensor& x);
Tensor softplus(const Tensor& x, double beta = 1, double threshold = 20);
Tensor log_sigmoid(const Tensor& x);
Tensor hardsigmoid(const Tensor& x, double slope, double offset);
Tensor hardswish(const Tensor& x);
// Unlike `clip` it has no gradient at the bounds.
Tensor hardtanh(const Tensor& x, double low, double high);
Tensor softshrink(const Tensor& x, double threshold);
Tensor softsign(const Tensor& x);

}  // namespace sampan
