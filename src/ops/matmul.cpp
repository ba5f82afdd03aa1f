#include "ops/matmul.h"

#include <algorithm>

#include "graph/apply.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/view.h"

namespace sampan {
namespace {

Shape batch_shape(const Tensor& x) { return {x.shape().begin(), x.shape().end() - std::min(x.rank(), 2)}; }

Shape product_shape(const char* op, const Tensor& x, const char* y_name, const Tensor& y, Transposes transposes) {
  const auto require = [&](bool holds, const auto&... cause) {
    check(holds, op, "x is ", x.shape(), " and ", y_name, " is ", y.shape(), "; ", cause...);
  };
  require(x.rank() > 0 && y.rank() > 0, "neither may be 0-d");
  const Size x_depth = x.size(transposes.x ? -2 : -1);
  const Size y_depth = y.size(transposes.y || y.rank() == 1 ? -1 : -2);
  const char* y_axis = transposes.y ? "last" : (y.rank() <= 2 ? "first" : "second to last");
  require(may_equal(x_depth, y_depth), "x's ", transposes.x ? "second to last" : "last", " size (", x_depth,
          ") must equal ", y_name, "'s ", y_axis, " (", y_depth, ")");
  Shape shape = y.rank() <= 2 ? batch_shape(x) : broadcast_shapes(op, batch_shape(x), batch_shape(y));
  if (x.rank() > 1) shape.push_back(x.size(transposes.x ? -1 : -2));
  if (y.rank() > 1) shape.push_back(y.size(transposes.y ? -2 : -1));
  return shape;
}

Grads product_grads(const Backward& b, Transposes transposes) {
  Tensor x = b.input(0);
  Tensor y = b.input(1);
  Tensor grad = b.grad();
  // A vector becomes a row, so that its gradient is a broadcast of its own shape.
  if (y.rank() == 1) {
    y = unsqueeze(y, {0});
    transposes.y = true;
    grad = unsqueeze(grad, {-1});
  }
  if (x.rank() == 1) {
    x = unsqueeze(x, {0});
    grad = unsqueeze(grad, {-2});
  }
  Grads grads(2);
  if (b.needs(0)) {
    grads[0] = transposes.x ? matmul(conj(y), grad, transposes.y, true) : matmul(grad, conj(y), false, !transposes.y);
  }
  if (b.needs(1)) {
    // One deep product, instead of one for each item of the batch and then their sum.
    if (y.rank() == 2 && x.rank() > 2 && !transposes.x) {
      x = flatten(x, 0, -2);
      grad = flatten(grad, 0, -2);
    }
    grads[1] = transposes.y ? matmul(grad, conj(x), true, transposes.x) : matmul(conj(x), grad, !transposes.x, false);
  }
  return grads;
}

}  // namespace

const Op kMatmul{
    .name = "matmul",
    .infer = [](const Call& call) -> Specs {
      const Tensor& x = call.input(0);
      return {Spec{product_shape("matmul", x, "y", call.input(1), call.attrs<Transposes>()), x.dtype()}};
    },
    .saves = kInputs,
    .vjp = [](const Backward& b) { return product_grads(b, b.attrs<Transposes>()); },
};

const Op kLinear{
    .name = "linear",
    .infer = [](const Call& call) -> Specs {
      const Shape& weight = call.input(1).shape();
      const Shape& bias = call.input(2).shape();
      check(may_equal(bias[0], weight[1]), "linear", "weight is ", weight, " and bias is ", bias,
            "; their last sizes must be equal");
      return {Spec{product_shape("linear", call.input(), "weight", call.input(1), {}), call.input().dtype()}};
    },
    .body = [](const Call& call) -> Tensors { return {matmul(call.input(0), call.input(1)) + call.input(2)}; },
    .saves = kInputs,
    .vjp =
        [](const Backward& b) {
          Grads grads = product_grads(b, {});
          if (b.needs(2)) grads.push_back(b.grad());
          return grads;
        },
};

Tensor matmul(const Tensor& x, const Tensor& y, bool transpose_x, bool transpose_y) {
  const Transposes transposes{transpose_x && x.rank() > 1, transpose_y && y.rank() > 1};
  const DType dtype = promote(x.dtype(), y.dtype());
  return apply(kMatmul, {cast(x, dtype), cast(y, dtype)}, transposes);
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const bool plain = bias.defined() && weight.rank() == 2 && bias.rank() == 1;
  if (plain && (bias.size(0) != 1 || weight.size(1) == 1)) {
    const DType dtype = promote(promote(x.dtype(), weight.dtype()), bias.dtype());
    return apply(kLinear, {cast(x, dtype), cast(weight, dtype), cast(bias, dtype)});
  }
  product_shape("linear", x, "weight", weight, {});
  return bias.defined() ? matmul(x, weight) + bias : matmul(x, weight);
}

}  // namespace sampan
