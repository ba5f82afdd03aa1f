#include "sampan/ops/optimizer.h"

#include <cmath>

#include "graph/apply.h"
#include "sampan/ops/elementwise.h"

// Each op takes the parameter, its state, the gradient and then numbers, and gives the parameter and the state anew. A
// last input that says `l2` is there only when it is not zero.
namespace sampan {
namespace {

class Step {
 public:
  explicit Step(const Call& call) : call_(call) {}

  // Narrow floats are stepped in the numbers' dtype.
  Tensor next() {
    const Tensor& x = call_.input(position_++);
    return cast(x, promote(x.dtype(), call_.inputs.back().dtype()));
  }
  Tensor with_l2(const Tensor& gradient, const Tensor& parameter) {
    return position_ < call_.input_count() ? gradient + next() * parameter : gradient;
  }
  Tensors finish(Tensors results) const {
    for (int i = 0; i < results.size(); ++i) results[i] = cast(results[i], call_.input(i).dtype());
    return results;
  }

 private:
  const Call& call_;
  int position_ = 0;
};

Tensors sgd_body(const Call& call) {
  Step step(call);
  const Tensor parameter = step.next();
  const Tensor gradient = step.next();
  const Tensor rate = step.next();
  return step.finish({parameter - rate * step.with_l2(gradient, parameter)});
}

template <bool kNesterov>
Tensors momentum_body(const Call& call) {
  Step step(call);
  const Tensor parameter = step.next();
  const Tensor old_velocity = step.next();
  const Tensor raw = step.next();
  const Tensor rate = step.next();
  const Tensor momentum = step.next();
  const Tensor gradient = step.with_l2(raw * step.next(), parameter);
  const Tensor velocity = momentum * old_velocity + gradient;
  return step.finish({parameter - rate * (kNesterov ? gradient + momentum * velocity : velocity), velocity});
}

template <bool kAmsgrad>
Tensors adam_body(const Call& call) {
  Step step(call);
  const Tensor parameter = step.next();
  const Tensor old_mean = step.next();
  const Tensor old_square = step.next();
  const Tensor old_peak = kAmsgrad ? step.next() : Tensor();
  const Tensor raw = step.next();
  const Tensor rate = step.next();
  const Tensor kept = step.next();
  const Tensor mean_share = step.next();
  const Tensor square_share = step.next();
  const Tensor epsilon = step.next();
  const Tensor gradient = step.with_l2(raw, parameter);
  const Tensor mean = (1 - mean_share) * old_mean + mean_share * gradient;
  const Tensor mean_square = (1 - square_share) * old_square + square_share * square(gradient);
  const Tensor peak = kAmsgrad ? maximum(old_peak, mean_square) : mean_square;
  Tensors results{parameter * kept - rate * (mean / (sqrt(peak) + epsilon)), mean, mean_square};
  if (kAmsgrad) results.push_back(peak);
  return step.finish(results);
}

const Op kSgd{.name = "sgd", .traits = kElementwise, .body = sgd_body};
const Op kMomentum{.name = "momentum", .traits = kElementwise, .body = momentum_body<false>};
const Op kNesterov{.name = "nesterov", .traits = kElementwise, .body = momentum_body<true>};
const Op kAdam{.name = "adam", .traits = kElementwise, .body = adam_body<false>};
const Op kAmsgrad{.name = "amsgrad", .traits = kElementwise, .body = adam_body<true>};

void run_step(const Op& op, const Tensors& updated, const Tensor& gradient, std::initializer_list<double> numbers,
              double l2) {
  SmallVector<Tensor, 12> inputs(updated.begin(), updated.end());
  inputs.push_back(gradient);
  for (const Tensor& x : inputs) {
    check_type(is_inexact(x.dtype()), op.name, "it needs floating-point tensors, not ", x.dtype());
    check(x.shape() == updated[0].shape(), op.name, "the parameter is ", updated[0].shape(),
          " but its gradient or state is ", x.shape());
  }
  const DType dtype = widened(real_part_of(updated[0].dtype()));
  for (const double number : numbers) inputs.push_back(scalar_tensor(number, dtype));
  if (l2 != 0) inputs.push_back(scalar_tensor(l2, dtype));
  apply_into(op, inputs, updated);
}

}  // namespace

void sgd_step(const Tensor& parameter, const Tensor& gradient, double learning_rate, double l2) {
  run_step(kSgd, {parameter}, gradient, {learning_rate}, l2);
}

void momentum_step(const Tensor& parameter, const Tensor& gradient, const Tensor& velocity, const MomentumStep& step) {
  run_step(step.nesterov ? kNesterov : kMomentum, {parameter, velocity}, gradient,
           {step.learning_rate, step.momentum, step.rescale}, step.l2);
}

void adam_step(const Tensor& parameter, const Tensor& gradient, const Tensor& moment1, const Tensor& moment2,
               const Tensor& moment2_max, const AdamStep& step) {
  check_type(!is_complex(parameter.dtype()), "adam", "complex parameters are not supported");
  Tensors updated{parameter, moment1, moment2};
  if (moment2_max.defined()) updated.push_back(moment2_max);
  const double correction = std::sqrt(1 - step.beta2_power);
  run_step(moment2_max.defined() ? kAmsgrad : kAdam, updated, gradient,
           {step.learning_rate * correction / (1 - step.beta1_power), 1 - step.learning_rate * step.decay,
            1 - step.beta1, 1 - step.beta2, step.epsilon * correction},
           step.l2);
}

}  // namespace sampan
