#pragma once

#include "sampan/tensor.h"

// Each step updates the parameter and its state in place, in one pass. `l2` times the parameter joins the gradient.
namespace sampan {

void sgd_step(const Tensor& parameter, const Tensor& gradient, double learning_rate, double l2 = 0);

struct MomentumStep {
  double learning_rate = 1e-3;
  double momentum = 0.9;
  double l2 = 0;
  double rescale = 1;
  bool nesterov = false;
};
void momentum_step(const Tensor& parameter, const Tensor& gradient, const Tensor& velocity, const MomentumStep& step);

struct AdamStep {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  // The betas to the power of the step's number, which counts from 1.
  double beta1_power = 0.9;
  double beta2_power = 0.999;
  double l2 = 0;
  // AdamW: the parameter is first scaled by 1 - learning_rate * decay.
  double decay = 0;
};
// A defined `moment2_max` selects AMSGrad.
void adam_step(const Tensor& parameter, const Tensor& gradient, const Tensor& moment1, const Tensor& moment2,
               const Tensor& moment2_max, const AdamStep& step);

}  // namespace sampan
