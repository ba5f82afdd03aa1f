#include "sampan/ops/optimizer.h"

#include "bindings/bind.h"

namespace sampan::python {

void bind_optimizer(nb::module_& module) {
  bind(module, "sgd_step", sgd_step);
  bind(module, "momentum_step",
       [](const Tensor& parameter, const Tensor& gradient, const Tensor& velocity, double learning_rate,
          double momentum, double l2, double rescale, bool nesterov) {
         momentum_step(parameter, gradient, velocity, {learning_rate, momentum, l2, rescale, nesterov});
       });
  bind(module, "adam_step",
       [](const Tensor& parameter, const Tensor& gradient, const Tensor& moment1, const Tensor& moment2,
          const OptionalTensor& moment2_max, double learning_rate, double beta1, double beta2, double epsilon,
          double beta1_power, double beta2_power, double l2, double decay) {
         adam_step(parameter, gradient, moment1, moment2, moment2_max,
                   {learning_rate, beta1, beta2, epsilon, beta1_power, beta2_power, l2, decay});
       });
  bind(module, "adagrad_step", adagrad_step);
  bind(module, "adadelta_step", adadelta_step);
  bind(module, "asgd_step", asgd_step);
  bind(module, "rmsprop_step",
       [](const Tensor& parameter, const Tensor& gradient, const Tensor& velocity, const Tensor& mean_square,
          const OptionalTensor& mean, double learning_rate, double rho, double momentum, double epsilon, double l2) {
         rmsprop_step(parameter, gradient, velocity, mean_square, mean, {learning_rate, rho, momentum, epsilon, l2});
       });
  bind(module, "adamax_step",
       [](const Tensor& parameter, const Tensor& gradient, const Tensor& moment, const Tensor& peak,
          double learning_rate, double beta1, double beta2, double epsilon, double beta1_power, double l2) {
         adamax_step(parameter, gradient, moment, peak, {learning_rate, beta1, beta2, epsilon, beta1_power, 0, l2});
       });
  bind(module, "moments_step",
       [](const Tensor& parameter, const Tensor& gradient, const Tensor& moment1, const Tensor& moment2, double beta1,
          double beta2, double kept, double moment_rate, double gradient_rate, double root_weight, double offset,
          double l2) {
         moments_step(parameter, gradient, moment1, moment2,
                      {beta1, beta2, kept, moment_rate, gradient_rate, root_weight, offset, l2});
       });
  bind(module, "rprop_step",
       [](const Tensor& parameter, const Tensor& gradient, const Tensor& previous, const Tensor& rates, double shrink,
          double growth, double least, double most, double l2) {
         rprop_step(parameter, gradient, previous, rates, {shrink, growth, least, most, l2});
       });
}

}  // namespace sampan::python
