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
}

}  // namespace sampan::python
