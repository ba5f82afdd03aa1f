#pragma once

#include "sampan/tensor.h"

// x is [batch, channels, ...]. The other tensors have one value for each channel; weight and bias may be undefined.
namespace sampan {

// Normalizes with the given statistics.
Tensor batch_norm(const Tensor& x, const Tensor& mean, const Tensor& variance, const Tensor& weight, const Tensor& bias,
                  double epsilon = 1e-5);

// Normalizes with x's own statistics. Each running one that is defined becomes
// `momentum * running + (1 - momentum) * own`, where the variance is the biased one.
// As in Paddle, a batch with one value for each channel passes through unchanged.
Tensor batch_norm_training(const Tensor& x, const Tensor& running_mean, const Tensor& running_variance,
                           const Tensor& weight, const Tensor& bias, double momentum = 0.9, double epsilon = 1e-5);

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias, double epsilon = 1e-5);
Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon = 1e-5);

}  // namespace sampan
