// Tensor arrays, and the small operations that come with control flow. The importer itself reads `if` and `while`.
#include <cmath>

#include "formats/import_rule.h"
#include "graph/capture.h"
#include "sampan/ops/control_flow.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/list.h"
#include "sampan/ops/view.h"

namespace sampan::formats {
namespace {

// What Paddle 2 puts into a variable that has no value.
constexpr double kNoValueNumber = 1.77113e27;

// The choices are the operands after the mask, or a list of them.
Tensor select_input(const Use& op) {
  const Tensors choices = op.has(2) ? Tensors{op.input(1), op.input(2)} : op.list(1);
  op.require(choices.size() == 2, "a choice among more than two");
  const auto choice = [&](int index) { return [&, index] { return Tensors{unless_placeholder(choices[index])}; }; };
  return or_placeholder(cond(op.input(), choice(1), choice(0))[0]);
}

Tensor create_array_like(const Use& op) {
  const Tensor& model = op.input();
  const auto is_short = [&](const Tensor& list) { return from_sizes({list.size(0)}) < model.size(0); };
  const auto append = [&](const Tensors& lists) -> Tensors {
    const Tensor longer = list_append(lists[0], full_like(list_read(model, lists[0].size(0)), op.number("value")));
    return {is_short(longer), longer};
  };
  const Tensor none = list_slice(model, 0, 0);
  return while_loop(is_short(none), {none}, append)[0];
}

Tensor array_length(const Tensor& list) {
  check_type(list.spec().is_list, "array_length", "it takes a list, not a tensor");
  return from_sizes({list.size(0)});
}

Tensors array_pop(const Use& op) {
  return {list_erase(op.input(), op.integer("index")), list_read(op.input(), op.integer("index"))};
}

Tensors array_to_tensor(const Use& op) {
  const Tensor& list = op.input();
  const int64_t axis = op.integer("axis");
  const Tensor joined = op.flag("use_stack") ? list_stack(list, axis) : list_concat(list, axis);
  const bool elements_have_axis = axis < list.rank() - 1 && -axis < list.rank();
  return {joined,
          elements_have_axis ? cast(list_sizes(list, axis), DType::kInt32) : ones({list.size(0)}, DType::kInt32)};
}

Tensor increment(const Use& op) { return scale(op.input(), 1, op.number("value")); }

constexpr ImportRule kRules[] = {
    {"select_input", select_input},
    {"select_output", [](const Use& op) { return Tensors(2, op.input(1)); }},
    {"assign_out", [](const Use& op) { return op.input(); }},
    {"increment", increment},
    {"is_empty", [](const Tensor& x) { return reshape(equal(from_sizes({element_count(x.shape())}), 0), {}); }},
    {"print", [](const Use& op) { return op.input(); }},

    {"create_array",
     [](const Use& op) {
       return empty_list({{}, op.dtype(DType::kFloat32)});
     }},
    {"create_array_like", create_array_like},
    {"assign_array", [](const Use& op) { return op.input(); }},
    {"array_length", array_length},
    {"array_read", [](const Use& op) { return list_read(op.input(), op.size(1)); }},
    {"array_write", [](const Use& op) { return list_write(op.input(0), op.size(2), op.input(1)); }},
    {"array_pop", array_pop},
    {"array_to_tensor", array_to_tensor},
    {"slice_array", [](const Use& op) { return list_slice(op.input(), op.size(1), op.size(2)); }},
    {"slice_array_dense", [](const Use& op) { return list_read(op.input(), op.size(1)); }},
};

}  // namespace

Tensor unless_placeholder(const Tensor& x) {
  if (!x.has_data() || !is_floating(x.dtype()) || x.numel() != 1) return x;
  const EagerScope eager;
  return std::abs(item(x).real() / kNoValueNumber - 1) < 1e-6 ? Tensor() : x;
}

Tensor or_placeholder(const Tensor& x) { return x.defined() ? x : scalar_tensor(kNoValueNumber, DType::kFloat32); }

std::span<const ImportRule> flow_imports() { return kRules; }

}  // namespace sampan::formats
