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

// Ignores `beta2_power` and `decay`.
void adamax_step(const Tensor& parameter, const Tensor& gradient, const Tensor& moment, const Tensor& peak,
                 const AdamStep& step);

// The form that NAdam, RAdam and LAMB share. Adam's moments move, and then the parameter becomes
// kept * parameter - (moment_rate * moment1 + gradient_rate * gradient) / (root_weight * sqrt(moment2) + offset).
struct MomentsStep {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double kept = 1;
  double moment_rate = 1e-3;
  double gradient_rate = 0;
  double root_weight = 1;
  double offset = 1e-8;
  double l2 = 0;
};
void moments_step(const Tensor& parameter, const Tensor& gradient, const Tensor& moment1, const Tensor& moment2,
                  const MomentsStep& step);

void adagrad_step(const Tensor& parameter, const Tensor& gradient, const Tensor& square_sum, double learning_rate,
                  double epsilon = 1e-6, double l2 = 0);

void adadelta_step(const Tensor& parameter, const Tensor& gradient, const Tensor& mean_square,
                   const Tensor& update_mean_square, double learning_rate, double rho = 0.95, double epsilon = 1e-6,
                   double l2 = 0);

struct RmspropStep {
  double learning_rate = 1e-3;
  double rho = 0.95;
  double momentum = 0;
  double epsilon = 1e-6;
  double l2 = 0;
};
// A defined `mean` centres the mean square.
void rmsprop_step(const Tensor& parameter, const Tensor& gradient, const Tensor& velocity, const Tensor& mean_square,
                  const Tensor& mean, const RmspropStep& step);

// The gradient takes the place of `oldest`, in `sum` too, and the step is along that sum.
void asgd_step(const Tensor& parameter, const Tensor& gradient, const Tensor& sum, const Tensor& oldest,
               double learning_rate, double l2 = 0);

// The factors by which each element's rate changes, and its bounds.
struct RpropStep {
  double shrink = 0.5;
  double growth = 1.2;
  double least = 1e-5;
  double most = 50;
  double l2 = 0;
};
void rprop_step(const Tensor& parameter, const Tensor& gradient, const Tensor& previous, const Tensor& rates,
                const RpropStep& step);

}  // namespace sampan
