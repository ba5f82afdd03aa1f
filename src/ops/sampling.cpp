#include "ops/sampling.h"

#include "graph/apply.h"
#include "ops/special.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/view.h"

namespace sampan {
namespace {

Specs like_parameter(const Call& call) {
  const Tensor& key = call.input();
  check_type(key.dtype() == DType::kInt64 && key.shape() == Shape{2}, call.op.name, "a key is two int64 values");
  return {{call.input(1).shape(), &call.op == &kBinomial ? DType::kInt64 : call.input(1).dtype()}};
}

Tensor draw(const Op& op, const Tensor& parameter, const Tensor& key) {
  const DType dtype = parameter.dtype();
  check_type(is_floating(dtype), op.name, "x must be floating, not ", dtype);
  return cast(apply(op, {key, cast(parameter, widened(dtype))}), dtype);
}

}  // namespace

const Op kPoisson{
    .name = "poisson",
    .infer = like_parameter,
    .vjp = [](const Backward& b) -> Grads {
      return {Tensor(), zeros_like(b.grad())};
    },
};
Tensor poisson(const Tensor& rates, const Tensor& key) { return draw(kPoisson, rates, key); }

const Op kBinomial{.name = "binomial", .traits = kConstant, .infer = like_parameter};
Tensor binomial(const Tensor& counts, const Tensor& probabilities, const Tensor& key) {
  check_type(!is_complex(counts.dtype()) && !is_complex(probabilities.dtype()), "binomial",
             "its operands must be real");
  const Shape shape = broadcast_shapes("binomial", counts.shape(), probabilities.shape());
  const auto spread = [&](const Tensor& x) { return broadcast_to(cast(x, DType::kFloat64), shape); };
  return apply(kBinomial, {key, spread(counts), spread(probabilities)});
}

const Op kStandardGamma{
    .name = "standard_gamma",
    .infer = like_parameter,
    .saves = kInputs | kOutputs,
    .vjp = [](const Backward& b) -> Grads {
      return {Tensor(), b.grad() * gamma_quantile_slope(b.input(1), b.output())};
    },
};
Tensor standard_gamma(const Tensor& shapes, const Tensor& key) { return draw(kStandardGamma, shapes, key); }

}  // namespace sampan
