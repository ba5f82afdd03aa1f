#include "ops/edges.h"

#include "graph/apply.h"
#include "ops/indexing.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/view.h"

namespace sampan {
namespace {

constexpr const char* kCaller = "edges";

void check_edges(const Tensor& x, const Tensor& sources, const Tensor& targets) {
  check(x.rank() == 2, kCaller, "x is ", x.shape(), "; it must be a matrix");
  check(sources.rank() == 1 && may_equal(sources.shape(), targets.shape()), kCaller, "the sources are ",
        sources.shape(), " and the targets are ", targets.shape(), "; they must be vectors of one length");
}

Tensor rows_at(const Tensor& x, const Tensor& index) {
  return apply(kIndexSelect, {x, index}, Indexing{.allows_negative = false, .caller = kCaller});
}

Tensor rows_put(const Tensor& values, const Tensor& index, Size rows, Combine combine) {
  const Indexing how{.combine = combine, .zeros = {rows, values.size(1)}, .allows_negative = false, .caller = kCaller};
  return apply(kIndexUpdate, {Tensor(), index, values}, how);
}

Specs infer_rows(const Call& call) {
  return {Spec{{call.attrs<Edges>().rows, call.input().size(1)}, call.input().dtype()}};
}

Tensors sum_body(const Call& call) {
  Tensor messages = rows_at(call.input(0), call.input(1));
  if (call.input_count() > 3) messages = messages * unsqueeze(call.input(3), {1});
  return {rows_put(messages, call.input(2), call.attrs<Edges>().rows, Combine::kAdd)};
}

Grads sum_grads(const Backward& b) {
  Grads grads(b.input_count());
  const bool weighted = b.input_count() > 3;
  if (b.needs(0)) {
    grads[0] =
        edge_sum(b.grad(), b.input(2), b.input(1), weighted ? conj(b.input(3)) : Tensor(), b.input_spec().shape[0]);
  }
  if (weighted && b.needs(3)) grads[3] = edge_dot(conj(b.input(0)), b.input(1), b.input(2), b.grad());
  return grads;
}

Tensors extreme_body(const Call& call) {
  const auto& edges = call.attrs<Edges>();
  const Tensor messages = rows_at(call.input(0), call.input(1));
  const Tensor any_message = rows_put(messages, call.input(2), edges.rows, Combine::kAssign);
  return {put_along_axis(any_message, unsqueeze(call.input(2), {1}), messages, 0,
                         edges.largest ? Combine::kMax : Combine::kMin)};
}

Grads extreme_grads(const Backward& b) {
  const Tensor targets = b.input(2);
  const Tensor messages = rows_at(stop_gradient(b.input(0)), b.input(1));
  const Tensor wins = equal(messages, rows_at(stop_gradient(b.output()), targets)) | isnan(messages);
  const Tensor ties = rows_put(cast(wins, widened(messages.dtype())), targets, b.attrs<Edges>().rows, Combine::kAdd);
  const Tensor shares = where(wins, rows_at(b.grad() / maximum(ties, 1), targets), 0);
  return {rows_put(shares, b.input(1), b.input_spec().shape[0], Combine::kAdd)};
}

Tensors dot_body(const Call& call) {
  const Tensor products = rows_at(call.input(0), call.input(1)) * rows_at(call.input(3), call.input(2));
  return {cast(sum(products, {1}, false), products.dtype())};
}

Grads dot_grads(const Backward& b) {
  Grads grads(4);
  if (b.needs(0)) grads[0] = edge_sum(conj(b.input(3)), b.input(2), b.input(1), b.grad(), b.input_spec(0).shape[0]);
  if (b.needs(3)) grads[3] = edge_sum(conj(b.input(0)), b.input(1), b.input(2), b.grad(), b.input_spec(3).shape[0]);
  return grads;
}

}  // namespace

const Op kEdgeSum{.name = "edge_sum", .infer = infer_rows, .body = sum_body, .saves = kInputs, .vjp = sum_grads};

const Op kEdgeExtreme{.name = "edge_extreme",
                      .infer = infer_rows,
                      .body = extreme_body,
                      .saves = kInputs | kOutputs,
                      .vjp = extreme_grads};

const Op kEdgeDot{
    .name = "edge_dot",
    .infer = [](const Call& call) -> Specs {
      return {Spec{call.input(1).shape(), call.input().dtype()}};
    },
    .body = dot_body,
    .saves = kInputs,
    .vjp = dot_grads,
};

Tensor edge_sum(const Tensor& x, const Tensor& sources, const Tensor& targets, const Tensor& weights, Size rows) {
  check_edges(x, sources, targets);
  const Tensor from = as_index(kCaller, sources);
  const Tensor to = as_index(kCaller, targets);
  if (!weights.defined()) return apply(kEdgeSum, {x, from, to}, Edges{rows});
  check(may_equal(weights.shape(), sources.shape()), kCaller, "the weights are ", weights.shape(), " for ",
        sources.size(0), " edges");
  const DType dtype = promote(x.dtype(), weights.dtype());
  return apply(kEdgeSum, {cast(x, dtype), from, to, cast(weights, dtype)}, Edges{rows});
}

Tensor edge_extreme(const Tensor& x, const Tensor& sources, const Tensor& targets, Size rows, bool largest) {
  check_edges(x, sources, targets);
  check_type(!is_complex(x.dtype()), kCaller, "complex numbers have no order");
  return apply(kEdgeExtreme, {x, as_index(kCaller, sources), as_index(kCaller, targets)}, Edges{rows, largest});
}

Tensor edge_dot(const Tensor& x, const Tensor& sources, const Tensor& targets, const Tensor& y) {
  check_edges(x, sources, targets);
  check(y.rank() == 2 && may_equal(x.size(1), y.size(1)), kCaller, "x is ", x.shape(), " and y is ", y.shape(),
        "; their rows must have one length");
  const DType dtype = promote(x.dtype(), y.dtype());
  return apply(kEdgeDot, {cast(x, dtype), as_index(kCaller, sources), as_index(kCaller, targets), cast(y, dtype)},
               Edges{});
}

}  // namespace sampan
