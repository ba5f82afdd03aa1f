// Ops that read or write where tensors say, and those that sort.
#include "formats/export_rule.h"
#include "ops/indexing.h"
#include "ops/sorting.h"

namespace sampan::formats {
namespace {

Attribute axis_of(const Export& op) { return int32("axis", op.attrs<Indexing>().axis); }

Value target_of(const Export& op) {
  return op.input(0).defined() ? op.input(0) : op.program.full(op.output().shape, 0, op.output().dtype);
}

// Paddle has most of these for numbers alone.
Value as_number(const Export& op, const Value& x) {
  return x.dtype() == DType::kBool ? op.program.cast(x, DType::kInt32) : x;
}

Value emit_on_numbers(const Export& op, Values operands, AttributeList attributes) {
  for (Value& operand : operands) operand = as_number(op, operand);
  const Spec result{op.output().shape, operands[0].dtype()};
  return op.program.cast(op.program.emit(op.name, operands, std::move(attributes), result), op.output().dtype);
}

Values write_read(const Export& op) { return {emit_on_numbers(op, {op.input(0), op.input(1)}, {axis_of(op)})}; }

Value put_along_axis(const Export& op, const Value& index) {
  constexpr const char* kReductions[] = {"assign", "add", "mul", "amax", "amin"};
  const char* reduction = kReductions[static_cast<int>(op.attrs<Indexing>().combine)];
  return emit_on_numbers(op, {target_of(op), index, op.input(2)},
                         {axis_of(op), string("reduce", reduction), flag("include_self", true)});
}

Values write_index_update(const Export& op) {
  const Shape shape = op.input(2).shape();
  Shape column(shape.size(), 1);
  column[op.attrs<Indexing>().axis] = op.input(1).shape()[0];
  return {put_along_axis(op, op.program.expand(op.program.reshape(op.input(1), column), shape))};
}

Values write_scatter_nd(const Export& op) {
  ProgramBuilder& program = op.program;
  const Combine combine = op.attrs<Indexing>().combine;
  const Value index = op.input(1);
  if (combine == Combine::kAdd) return {op.emit({target_of(op), index, op.input(2)})};
  op.require(combine == Combine::kAssign, "a reduction other than a sum");
  const Value rows = index.rank() == 1 ? program.unsqueeze(index, 0) : index;
  Values coordinates;
  for (int64_t axis = 0; axis < index.shape().back().value(); ++axis) {
    coordinates.push_back(program.select(rows, rows.rank() - 1, axis));
  }
  return {program.emit("index_put", {target_of(op), program.list(coordinates), op.input(2)},
                       {flag("accumulate", false)}, op.output())};
}

Values write_embedding(const Export& op) {
  const Attribute padding{"padding_idx", Attribute::Kind::kInt64, {op.attrs<Embedding>().padding_index}};
  return {op.emit({op.input(0), op.input(1)}, {padding, flag("sparse", false)})};
}

// Paddle's sorts give the values too.
Values indices_of(const Export& op, const Values& operands, AttributeList attributes) {
  attributes.push_back(int32("axis", op.attrs<Ordering>().axis));
  const Spec values{op.output().shape, operands[0].dtype()};
  return {op.program.emit_all(op.name, operands, std::move(attributes), {values, op.output()})[1]};
}

Values write_argsort(const Export& op) {
  return indices_of(op, {as_number(op, op.input())},
                    {flag("descending", op.attrs<Ordering>().descending), flag("stable", true)});
}

// Sorting the draws gives another order, but each is as likely.
Values write_shuffle(const Export& op) {
  return {op.program.emit_all(op.name, {op.input()},
                              {int32("axis", 0), flag("descending", false), flag("stable", true)},
                              {Spec{op.output().shape, DType::kFloat64}, op.output()})[1]};
}

Values write_top_indices(const Export& op) {
  const auto& ordering = op.attrs<Ordering>();
  return indices_of(op, {as_number(op, op.input()), op.program.cast(op.program.sizes({ordering.count}), DType::kInt32)},
                    {flag("largest", ordering.descending), flag("sorted", true)});
}

Values write_arg_best(const Export& op) {
  const auto& ordering = op.attrs<Ordering>();
  return {op.program.emit(ordering.descending ? "argmax" : "argmin",
                          {as_number(op, op.input()), op.program.argument(ordering.axis, DType::kInt64)},
                          {flag("keepdims", true), flag("flatten", false), dtype_attribute(DType::kInt64)},
                          op.output())};
}

Values write_searchsorted(const Export& op) {
  return {
      op.emit({op.input(0), op.input(1)}, {flag("out_int32", false), flag("right", op.attrs<SearchSorted>().right)})};
}

constexpr ExportRule kRules[] = {
    {&kIndexSelect, "index_select", write_read},
    {&kTakeAlongAxis, "take_along_axis", write_read},
    {&kGatherNd, "gather_nd",
     [](const Export& op) -> Values {
       return {op.emit({op.input(0), op.input(1)})};
     }},
    {&kIndexUpdate, "put_along_axis", write_index_update},
    {&kPutAlongAxis, "put_along_axis", [](const Export& op) -> Values { return {put_along_axis(op, op.input(1))}; }},
    {&kReduceAlongAxis, "put_along_axis", [](const Export& op) -> Values { return {put_along_axis(op, op.input(1))}; }},
    {&kScatterNd, "scatter_nd_add", write_scatter_nd},
    {&kNonzero, "nonzero", [](const Export& op) -> Values { return {op.emit({op.input()})}; }},
    {&kEmbedding, "embedding", write_embedding},
    {&kArgsort, "argsort", write_argsort},
    {&kShuffle, "argsort", write_shuffle},
    {&kTopIndices, "topk", write_top_indices},
    {&kArgBest, "", write_arg_best},
    {&kSearchSorted, "searchsorted", write_searchsorted},
};

}  // namespace

std::span<const ExportRule> indexing_exports() { return kRules; }

}  // namespace sampan::formats
