// Operations that read or write where tensors say, and those that sort.
#include "formats/import_rule.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/indexing.h"
#include "sampan/ops/movement.h"
#include "sampan/ops/rearrange.h"
#include "sampan/ops/scan.h"
#include "sampan/ops/sorting.h"

namespace sampan::formats {
namespace {

// These operations take a column of indices for a vector.
Tensor without_column(const Tensor& index) { return index.rank() == 2 ? squeeze(index, {1}) : index; }

Tensor scatter(const Use& op) {
  const Tensor index = without_column(op.input(1));
  Tensor updates = op.input(2);
  if (index.rank() == 1 && updates.rank() > 0) updates = slice(updates, 0, 0, index.size(0));
  if (op.flag("overwrite")) return index_update(op.input(), index, updates, 0, Combine::kAssign, "scatter");
  const Tensor cleared = index_update(op.input(), index, zeros({}), 0, Combine::kAssign, "scatter");
  return index_add(cleared, index, updates);
}

// Off the axis, an index may be shorter than x, and then covers its start.
Ranges covered_by(const Tensor& index, const Tensor& x, int axis) {
  check(index.rank() == x.rank(), "take_along_axis", "x is ", x.shape(), " and the index is ", index.shape());
  Ranges ranges;
  for (int i = 0; i < x.rank(); ++i) {
    if (i != axis && index.size(i) != x.size(i)) ranges.push_back({i, 0, index.size(i)});
  }
  return ranges;
}

Tensor part_under(const Tensor& index, const Tensor& x, int axis) {
  const Ranges covered = covered_by(index, x, axis);
  return covered.empty() ? x : slice(x, covered);
}

Tensor import_take_along_axis(const Use& op) {
  const int axis = normalize_axis("take_along_axis", op.integer("axis"), op.input().rank());
  return take_along_axis(part_under(op.input(1), op.input(), axis), op.input(1), axis);
}

// Without `include_self`, an element that receives values starts from something that changes none of them.
Tensor reduced_into(const Use& op, Tensor x, const Tensor& index, const Tensor& value, int axis) {
  constexpr Combine kCombines[] = {Combine::kAssign,   Combine::kAdd, Combine::kAdd, Combine::kMultiply,
                                   Combine::kMultiply, Combine::kMax, Combine::kMin};
  const Combine combine = kCombines[op.choice("reduce", {"assign", "add", "mean", "mul", "multiply", "amax", "amin"})];
  Tensor counts = ones_like(x);
  if (combine != Combine::kAssign && !op.flag("include_self")) {
    const Tensor start = combine == Combine::kAdd ? zeros({}) : combine == Combine::kMultiply ? ones({}) : value;
    x = put_along_axis(x, index, start, axis);
    counts = put_along_axis(counts, index, zeros({}), axis);
  }
  x = put_along_axis(x, index, value, axis, combine);
  if (op.string("reduce") != "mean") return x;
  return cast(x / put_along_axis(counts, index, ones({}), axis, Combine::kAdd), x.dtype());
}

// The value may be larger than the index.
Tensor import_put_along_axis(const Use& op) {
  const Tensor &x = op.input(0), &index = op.input(1);
  const int axis = normalize_axis("put_along_axis", op.integer("axis"), x.rank());
  const Tensor value = op.input(2).rank() == index.rank() ? part_under(index, op.input(2), -1) : op.input(2);
  const Tensor reduced = reduced_into(op, part_under(index, x, axis), index, value, axis);
  const Ranges covered = covered_by(index, x, axis);
  return covered.empty() ? reduced : slice_update(x, reduced, covered);
}

Tensor index_put(const Use& op) {
  Tensors coordinates;
  for (const Tensor& index : op.list(1)) {
    if (index.dtype() != DType::kBool) {
      coordinates.push_back(cast(index, DType::kInt64));
      continue;
    }
    const Tensor positions = nonzero(index);
    for (int axis = 0; axis < index.rank(); ++axis) coordinates.push_back(select(positions, 1, axis));
  }
  Shape shape;
  for (const Tensor& index : coordinates) shape = broadcast_shapes("index_put", shape, index.shape());
  for (Tensor& index : coordinates) index = broadcast_to(index, shape);
  const Tensor value = element_count(op.input(2).shape()) == 1 ? reshape(op.input(2), {}) : op.input(2);
  const Combine combine = op.flag("accumulate") ? Combine::kAdd : Combine::kAssign;
  return scatter_nd(op.input(), stack(coordinates, -1), value, combine, "index_put");
}

// Row i comes from the tensor that index i names.
Tensor multiplex(const Use& op) {
  const Tensor choices = without_column(op.input(1));
  return gather_nd(stack(op.list()), stack({cast(choices, DType::kInt64), iota(element_count(choices.shape()))}, 1));
}

Tensor with_diagonal(const Tensor& x, const Tensor& value, int64_t offset, int64_t row_axis, int64_t column_axis) {
  const Tensor positions = diagonal(reshape(iota(element_count(x.shape())), x.shape()), offset, row_axis, column_axis);
  return reshape(index_update(reshape(x, {-1}), positions, value, 0, Combine::kAssign, "fill_diagonal"), x.shape());
}

Tensor fill_diagonal(const Use& op) {
  op.require(op.input().rank() == 2 && !op.flag("wrap"), "anything but a matrix without wrap");
  return with_diagonal(op.input(), scalar_tensor(op.number("value"), op.input().dtype()), op.integer("offset"), 0, 1);
}

Tensor fill_diagonal_tensor(const Use& op) {
  return with_diagonal(op.input(0), op.input(1), op.integer("offset"), op.integer("dim1"), op.integer("dim2"));
}

Tensor import_embedding(const Use& op) {
  const int64_t padding = op.integer("padding_idx");
  return embedding(op.input(0), op.input(1), padding == -1 ? std::nullopt : std::optional(padding));
}

template <Tensor (*kBest)(const Tensor&, int64_t, bool)>
Tensor best_index(const Use& op) {
  const bool keepdim = op.flag("keepdims");
  const DType dtype = op.dtype(DType::kInt64);
  if (!op.flag("flatten")) return cast(kBest(op.input(), op.integer(1), keepdim), dtype);
  const Tensor index = kBest(reshape(op.input(), {-1}), 0, false);
  return cast(reshape(index, Shape(keepdim ? op.input().rank() : 0, 1)), dtype);
}

Tensors import_argsort(const Use& op) {
  const Tensor order = argsort(op.input(), op.integer("axis"), op.flag("descending"));
  return {op.input().rank() == 0 ? op.input() : take_along_axis(op.input(), order, op.integer("axis")), order};
}

Tensors import_unique(const Use& op) {
  const Ints axis = op.integers("axis");
  Tensors results = axis.empty() ? unique(reshape(op.input(), {-1}), 0) : unique(op.input(), axis[0]);
  for (int i = 1; i < results.size(); ++i) results[i] = cast(results[i], op.dtype());
  return results;
}

// The first element of each run, the run of each element, and the runs' lengths.
Tensors unique_consecutive(const Use& op) {
  op.require(op.integers("axis").empty() || op.input().rank() == 1, "an axis");
  const Tensor x = reshape(op.input(), {-1});
  const Tensor starts = not_equal(x, roll(x, {1})) | equal(iota(x.size(0)), 0);
  const Tensor firsts = masked_select(x, starts), runs = cast(cumsum(starts, 0) - 1, op.dtype());
  return {firsts, runs, index_add(zeros(firsts.shape(), op.dtype()), runs, ones({}))};
}

Tensor import_searchsorted(const Use& op) {
  const Tensor positions = searchsorted(op.input(0), op.input(1), op.flag("right"));
  return op.flag("out_int32") ? cast(positions, DType::kInt32) : positions;
}

constexpr ImportRule kRules[] = {
    {"gather",
     [](const Use& op) { return index_select(op.input(), without_column(op.input(1)), op.integer(2), "gather"); }},
    {"index_select",
     [](const Use& op) { return index_select(op.input(), without_column(op.input(1)), op.integer("axis")); }},
    {"gather_nd", [](const Use& op) { return gather_nd(op.input(0), op.input(1)); }},
    {"take_along_axis", import_take_along_axis},
    {"index_sample", [](const Use& op) { return take_along_axis(op.input(0), op.input(1), 1, "index_sample"); }},
    {"scatter", scatter},
    {"scatter_nd_add", [](const Use& op) { return scatter_nd(op.input(0), op.input(1), op.input(2), Combine::kAdd); }},
    {"index_add", [](const Use& op) { return index_add(op.input(0), op.input(1), op.input(2), op.integer("axis")); }},
    {"index_put", index_put},
    {"put_along_axis", import_put_along_axis},
    {"nonzero", nonzero},
    {"masked_select", [](const Use& op) { return masked_select(op.input(0), op.input(1)); }},
    {"masked_fill", [](const Use& op) { return masked_fill(op.input(0), op.input(1), op.input(2)); }},
    {"multiplex", multiplex},
    {"fill_diagonal", fill_diagonal},
    {"fill_diagonal_tensor", fill_diagonal_tensor},
    {"embedding", import_embedding},
    {"one_hot", [](const Use& op) { return one_hot(op.input(), op.size(1)); }},

    {"argmax", best_index<argmax>},
    {"argmin", best_index<argmin>},
    {"argsort", import_argsort},
    {"topk", [](const Use& op) { return topk(op.input(), op.size(1), op.integer("axis"), op.flag("largest")); }},
    {"unique", import_unique},
    {"unique_consecutive", unique_consecutive},
    {"searchsorted", import_searchsorted},
};

}  // namespace

std::span<const ImportRule> indexing_imports() { return kRules; }

}  // namespace sampan::formats
