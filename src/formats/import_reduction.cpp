// Reductions, statistics, norms and scans.
#include "formats/import_rule.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/indexing.h"
#include "sampan/ops/movement.h"
#include "sampan/ops/rearrange.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/scan.h"
#include "sampan/ops/sorting.h"
#include "sampan/ops/statistics.h"
#include "sampan/ops/vector_norm.h"

namespace sampan::formats {
namespace {

using Reduce = Tensor (*)(const Tensor&, const Ints&, bool);

// The axes are an operand of some reductions and an attribute of the others.
Ints axes_of(const Use& op) {
  return op.flag("reduce_all") ? Ints() : op.has(1) ? op.integers(1) : op.integers("axis");
}

template <Reduce kReduce>
Tensor reduction(const Use& op) {
  return kReduce(op.input(), axes_of(op), op.flag("keepdim"));
}

Tensor sum_of(const Use& op, const Tensor& x) {
  const DType from = x.dtype();
  const DType to = op.dtype(from == DType::kBool || from == DType::kInt32 ? DType::kInt64 : from);
  return cast(sum(cast(x, to), axes_of(op), op.flag("keepdim")), to);
}

Tensor p_norm(const Use& op) {
  const Ints axes = op.flag("asvector") ? Ints() : Ints{op.integer("axis")};
  return vector_norm(op.input(), op.real("porder"), axes, op.flag("keepdim"));
}

Tensor frobenius_norm(const Tensor& x, const Ints& axes, bool keepdim) { return vector_norm(x, 2, axes, keepdim); }

Tensor variance(const Use& op) {
  const Tensor& x = op.input();
  const Ints axes = axes_of(op);
  const Tensor centre = mean(x, axes, true), squares = sum(square(abs(x - centre)), axes, op.flag("keepdim"));
  const Tensor count = ones({}, squares.dtype()) * (element_count(x.shape()) / max(element_count(centre.shape()), 1));
  return squares / maximum(count - (op.has("correction") ? op.real("correction") : 0), 0);
}

// The values of that rank along the axis, and their indices.
Tensors ranked(const Tensor& x, int axis, Size rank) {
  const Tensor index = unsqueeze(select(argsort(x, axis), axis, rank), {axis});
  return {take_along_axis(x, index, axis), index};
}

Tensors without_axis(const Use& op, Tensors results, int64_t axis) {
  for (Tensor& result : results) result = op.flag("keepdim") ? result : squeeze(result, {axis});
  return results;
}

Tensors kthvalue(const Use& op) {
  const int axis = normalize_axis("kthvalue", op.integer("axis"), op.input().rank());
  check(op.integer("k") > 0, "kthvalue", "k is ", op.integer("k"));
  return without_axis(op, ranked(op.input(), axis, op.integer("k") - 1), axis);
}

template <Tensor (*kBest)(const Tensor&, int64_t, bool)>
Tensors best_with_index(const Use& op) {
  op.require(!op.flag("flatten"), "flatten=True");
  const int64_t axis = op.integer("dim");
  const Tensor index = kBest(op.input(), axis, true);
  return without_axis(op, {take_along_axis(op.input(), index, axis), index}, axis);
}

// The reduced axes become one, the last. A NaN among the elements is the result.
Tensors median(const Use& op) {
  const Tensor& x = op.input();
  const Ints axes = normalize_axes("median", op.integers("axis"), x.rank());
  Ints kept, reduced;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_reduced = axes.empty() || axes.contains(axis);
    (is_reduced ? reduced : kept).push_back(axis);
    if (!is_reduced || op.flag("keepdim")) shape.push_back(is_reduced ? Size(1) : x.size(axis));
  }
  const int last = kept.size();
  kept.append(reduced.begin(), reduced.end());
  const Tensor rows = flatten(transpose(x, kept), last);
  const Tensor order = argsort(rows), has_nan = any(isnan(rows), {last}, true);
  const auto index_of = [&](Size rank) {
    return where(has_nan, argmax(rows, last, true), slice(order, last, rank, rank + 1));
  };
  const Tensor index = index_of((rows.size(last) - 1) / 2), lower = take_along_axis(rows, index, last);
  if (op.choice("mode", {"min", "avg"}) == 0) return {reshape(lower, shape), reshape(index, shape)};
  return {reshape(lower / 2 + take_along_axis(rows, index_of(rows.size(last) / 2), last) / 2, shape)};
}

Tensors normalize(const Use& op) {
  const Tensor norm = sqrt(sum(square(op.input()), {op.integer("axis")}, true) + op.real("epsilon"));
  return {op.input() / norm, norm};
}

Tensor limited(const Use& op, const Tensor& norm) {
  const double limit = op.real("max_norm");
  return op.input() * (limit / maximum(norm, limit));
}

Tensor renorm(const Use& op) {
  const int kept = normalize_axis("renorm", op.integer("axis"), op.input().rank());
  Ints axes;
  for (int axis = 0; axis < op.input().rank(); ++axis) {
    if (axis != kept) axes.push_back(axis);
  }
  return limited(op, axes.empty() ? abs(op.input()) : vector_norm(op.input(), op.real("p"), axes, true));
}

Tensor trace(const Use& op) {
  return sum(diagonal(op.input(), op.integer("offset"), op.integer("axis1"), op.integer("axis2")), {-1});
}

// An exclusive scan is that of x moved along by one.
template <Tensor (*kScan)(const Tensor&, int64_t, bool), int kNeutral>
Tensor scan(const Use& op) {
  const bool flattens = op.flag("flatten"), reverses = op.flag("reverse");
  Tensor x = flattens ? reshape(op.input(), {-1}) : op.input();
  const int axis = flattens ? 0 : normalize_axis("scan", op.has(1) ? op.integer(1) : op.integer("dim"), x.rank());
  if (op.flag("exclusive")) {
    const Range front{axis, 0, -1}, back{axis, 1};
    x = embed(slice(x, {reverses ? back : front}), x.shape(), {reverses ? front : back}, kNeutral);
  }
  return kScan(x, axis, reverses);
}

Tensor import_logcumsumexp(const Use& op) {
  op.require(!op.flag("exclusive") && !op.flag("reverse"), "an exclusive or reversed scan");
  return op.flag("flatten") ? logcumsumexp(flatten(op.input()), 0) : logcumsumexp(op.input(), op.integer("axis"));
}

template <Tensors (*kScan)(const Tensor&, int64_t)>
Tensors running_best(const Use& op) {
  const Tensors best = kScan(op.input(), op.integer("axis"));
  return {best[0], cast(best[1], op.dtype())};
}

// Bounds that are equal stand for the range of x.
Tensor import_histogram(const Use& op) {
  op.require(!op.flag("density"), "density=True");
  const Tensor& x = op.input();
  const bool is_given = op.real("min") != op.real("max");
  const Tensor least = is_given ? full({}, op.real("min"), DType::kFloat64) : cast(min(x), DType::kFloat64);
  const Tensor most = is_given ? full({}, op.real("max"), DType::kFloat64) : cast(max(x), DType::kFloat64);
  const Tensor margin = cast(equal(least, most), DType::kFloat64);
  const Tensor weights = op.has(1) ? cast(op.input(1), DType::kFloat32) : Tensor();
  return histogram(x, op.integer("bins"), least - margin, most + margin, weights);
}

// One more than the largest of some indices.
Size bound_of(const Tensor& indices) {
  const Tensor none = full({1}, -1, DType::kInt64);
  return to_sizes(max(concat({cast(indices, DType::kInt64), none})) + 1)[0];
}

// Combines the rows that share a group. A group with none gives zeros.
Tensor pool_rows(const Use& op, std::string_view kind, const Tensor& rows, const Tensor& groups, Size count) {
  enum Kind { kSum, kMean, kMax, kMin };
  const int how = op.choice(kind, {"SUM", "MEAN", "MAX", "MIN"});
  check(rows.rank() > 0, "segment_pool", "x has no axes");
  Shape shape = rows.shape(), column(rows.rank(), 1);
  shape[0] = column[0] = count;
  const Tensor nothing = zeros(shape, rows.dtype());
  if (how == kSum) return index_add(nothing, groups, rows);
  if (how == kMean) {
    const Tensor sizes = index_add(zeros(column, rows.dtype()), groups, ones({}));
    return cast(index_add(nothing, groups, rows) / maximum(sizes, 1), rows.dtype());
  }
  column[0] = rows.size(0);
  return put_along_axis(index_update(nothing, groups, rows, 0, Combine::kAssign),
                        broadcast_to(reshape(groups, column), rows.shape()), rows, 0,
                        how == kMax ? Combine::kMax : Combine::kMin);
}

Tensor send_u_recv(const Use& op) {
  const Tensor sent = index_select(op.input(), op.input(1));
  const Size count = op.size(3);
  return pool_rows(op, "reduce_op", sent, op.input(2), known_less(count, 1) ? op.input().size(0) : count);
}

constexpr ImportRule kRules[] = {
    {"sum", [](const Use& op) { return sum_of(op, op.input()); }},
    {"nansum", [](const Use& op) { return sum_of(op, where(isnan(op.input()), 0, op.input())); }},
    {"prod", [](const Use& op) { return cast(reduction<prod>(op), op.input().dtype()); }},
    {"mean", [](const Use& op) { return cast(reduction<mean>(op), op.input().dtype()); }},
    {"mean_all", [](const Tensor& x) { return mean(x); }},
    {"max", reduction<max>},
    {"min", reduction<min>},
    {"amax", reduction<max>},
    {"amin", reduction<min>},
    {"all", reduction<all>},
    {"any", reduction<any>},
    {"logsumexp", reduction<logsumexp>},
    {"trace", trace},

    {"var", variance},
    {"variance", variance},
    {"std", [](const Use& op) { return sqrt(variance(op)); }},
    {"max_with_index", best_with_index<argmax>},
    {"min_with_index", best_with_index<argmin>},
    {"kthvalue", kthvalue},
    {"median", median},

    {"frobenius_norm", reduction<frobenius_norm>},
    {"p_norm", p_norm},
    {"l1_norm", [](const Tensor& x) { return sum(abs(x)); }},
    {"squared_l2_norm", [](const Tensor& x) { return reshape(sum(square(x)), {1}); }},
    {"dist", [](const Use& op) { return vector_norm(op.input(0) - op.input(1), op.real("p")); }},
    {"norm", normalize},
    {"clip_by_norm", [](const Use& op) { return limited(op, vector_norm(op.input())); }},
    {"renorm", renorm},

    {"cumsum", scan<cumsum, 0>},
    {"cumprod", scan<cumprod, 1>},
    {"logcumsumexp", import_logcumsumexp},
    {"cummax", running_best<cummax>},
    {"cummin", running_best<cummin>},
    {"histogram", import_histogram},
    {"bincount", [](const Use& op) { return bincount(op.input(), op.optional_input(1), op.size(2)); }},
    {"segment_pool",
     [](const Use& op) { return pool_rows(op, "pooltype", op.input(0), op.input(1), bound_of(op.input(1))); }},
    {"send_u_recv", send_u_recv},
};

}  // namespace

std::span<const ImportRule> reduction_imports() { return kRules; }

}  // namespace sampan::formats
