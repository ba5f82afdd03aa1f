#pragma once

#include "sampan/tensor.h"

// These normalise over the axes from `first_axis` on. `weight` and `bias` may be undefined, or else have one element
// for each of the elements that are normalised together.
namespace sampan {

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t first_axis = -1,
                  double epsilon = 1e-5);
Tensor rms_norm(const Tensor& x, const Tensor& weight, int64_t first_axis = -1, double epsilon = 1e-5);

}  // namespace sampan
