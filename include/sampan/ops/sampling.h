#pragma once

#include "sampan/ops/random.h"

// One draw for each element of the parameters. See Note [Random keys].
namespace sampan {

// In the rates' dtype. A rate that is negative or NaN gives NaN.
Tensor poisson(const Tensor& rates, const Tensor& key = next_key());
// int64. The operands broadcast. A count under 0 is none, and a probability is clipped to [0, 1].
Tensor binomial(const Tensor& counts, const Tensor& probabilities, const Tensor& key = next_key());
// The gamma distribution with scale 1. The gradient by the shapes holds each draw at its quantile.
Tensor standard_gamma(const Tensor& shapes, const Tensor& key = next_key());

}  // namespace sampan
