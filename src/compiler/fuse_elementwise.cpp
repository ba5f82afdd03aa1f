#include <algorithm>

#include "compiler/elementwise_group.h"
#include "compiler/rewrites.h"
#include "graph/apply.h"
#include "graph/capture.h"

namespace sampan::compiler {
namespace {

constexpr size_t kMostNodes = 24;

// Narrow floats are left out, as each op rounds to them.
bool can_be_grouped(const Value& y) {
  if (y.node() == nullptr || !y.node()->op->has(kElementwise) || y.node()->outputs.size() != 1) return false;
  const auto is_narrow = [](const Value& x) { return is_narrow_float(x.spec().dtype); };
  return !is_narrow(y) && std::ranges::none_of(y.inputs(), is_narrow);
}

size_t node_count(const Value& y) {
  return y.is(kElementwiseGroup) ? y.attrs<ElementwiseGroup>().fusion->graph().nodes.size() : 1;
}

// In a group, x would be computed again for each element that it is broadcast to.
bool is_smaller(const Value& x, const Value& y) {
  const auto axes_to_walk = [](const Shape& shape) { return shape.size() - std::ranges::count(shape, Size(1)); };
  return axes_to_walk(x.shape()) < axes_to_walk(y.shape());
}

Tensor trace(const Value& y, FunctionRef<Tensor(const Value&)> operand) {
  Tensors inputs;
  for (const Value& input : y.inputs()) inputs.push_back(operand(input));
  if (y.is(kElementwiseGroup)) return run_graph(y.attrs<ElementwiseGroup>().fusion->graph(), inputs)[0];
  return apply(*y.node()->op, inputs, y.node()->attributes.ref());
}

Value group(const Value& y, const Value& inner) {
  Capture capture;
  Values inputs;
  Tensors elements;
  const auto element_of = [&](const Value& x) {
    const auto position = std::ranges::find(inputs, x) - inputs.begin();
    if (position == std::ssize(inputs)) {
      inputs.push_back(x);
      elements.push_back(capture.add_input({{}, x.spec().dtype}));
    }
    return elements[position];
  };
  const Tensor first = trace(inner, element_of);
  const Tensor result = trace(y, [&](const Value& x) { return x == inner ? first : element_of(x); });
  const ElementwiseGroup both{std::make_shared<Fusion>(capture.finish({&result, 1}), false)};
  return y.editor().emit(kElementwiseGroup, inputs, both, y.spec());
}

}  // namespace

const Op kElementwiseGroup{
    .name = "elementwise",
    .traits = kElementwise,
    .infer = [](const Call& call) -> Specs {
      return {{{}, call.attrs<ElementwiseGroup>().fusion->output_dtype(0)}};
    },
};

Value group_elementwise(const Value& y) {
  if (!can_be_grouped(y)) return {};
  const Values inputs = y.inputs();
  for (const Value& x : inputs) {
    if (!can_be_grouped(x) || x.uses() != std::ranges::count(inputs, x) || is_smaller(x, y)) continue;
    if (node_count(x) + node_count(y) <= kMostNodes) return group(y, x);
  }
  return {};
}

}  // namespace sampan::compiler
