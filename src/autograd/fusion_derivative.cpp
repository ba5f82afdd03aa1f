#include "autograd/fusion_derivative.h"

#include <algorithm>

#include "graph/apply.h"
#include "graph/capture.h"
#include "sampan/ops/elementwise.h"

namespace sampan {
namespace {

using Argument = FusionDerivative::Argument;

bool has_bit(uint64_t mask, size_t index) { return (mask >> index & 1) != 0; }
bool has_rule(const Call& call) { return call.op.vjp != nullptr; }

Tensors add_inputs(Capture& capture, const Graph& graph, const std::vector<ValueId>& values) {
  Tensors inputs;
  for (const ValueId value : values) inputs.push_back(capture.add_input(graph.spec(value)));
  return inputs;
}

// Reverse mode over a graph, by the ops' own rules, inside a capture.
class GraphBackward final : public Backward {
 public:
  explicit GraphBackward(const Graph& graph) : graph_(graph), values_(graph.values.size()) {}

  void run_forward(const Tensors& inputs, uint64_t needed) {
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      at(graph_.inputs[i]) = {inputs[static_cast<int>(i)], {}, has_bit(needed, i)};
    }
    for (const Constant& constant : graph_.constants) at(constant.value).tensor = constant.tensor;
    for (const Node& node : graph_.nodes) {
      Tensors arguments;
      bool varies = false;
      for (const ValueId input : node.inputs) {
        arguments.push_back(at(input).tensor);
        varies = varies || at(input).varies;
      }
      const Tensor result = apply(*node.op, arguments, node.attributes.ref());
      at(node.outputs[0]) = {result, {}, varies && !node.op->has(kConstant) && is_inexact(result.dtype())};
    }
  }

  void set_value(ValueId value, const Tensor& tensor) { at(value).tensor = tensor; }

  void add_grad(ValueId value, const Tensor& grad) {
    Value& target = at(value);
    if (!target.varies || !grad.defined()) return;
    const DType dtype = widened(target.tensor.dtype());
    const Tensor term = widened(grad.dtype()) == dtype ? grad : cast(grad, dtype);
    target.grad = target.grad.defined() ? target.grad + term : term;
  }

  void run_backward() {
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      node_ = &*node;
      if (!grad(0).defined()) continue;
      const Grads grads = node->op->vjp(*this);
      for (int i = 0; i < grads.size(); ++i) add_grad(node->inputs[i], grads[i]);
    }
  }

  Tensor grad_of(ValueId value) const { return at(value).grad; }

  Tensor grad(int output) const override { return at(node_->outputs[output]).grad; }
  Tensor input(int index) const override { return at(node_->inputs[index]).tensor; }
  Tensor output(int index) const override { return at(node_->outputs[index]).tensor; }
  const Spec& input_spec(int index) const override { return graph_.spec(node_->inputs[index]); }
  int input_count() const override { return node_->inputs.size(); }
  bool needs(int input) const override { return at(node_->inputs[input]).varies; }
  AttributesRef attributes() const override { return node_->attributes.ref(); }

 private:
  struct Value {
    Tensor tensor;
    Tensor grad;
    bool varies = false;
  };

  Value& at(ValueId value) { return values_[static_cast<size_t>(value)]; }
  const Value& at(ValueId value) const { return values_[static_cast<size_t>(value)]; }

  const Graph& graph_;
  std::vector<Value> values_;
  const Node* node_ = nullptr;
};

Graph with_rules_only(const Graph& graph) {
  Capture capture(has_rule);
  return capture.finish(run_graph(graph, add_inputs(capture, graph, graph.inputs)));
}

FusionDerivative* derive(const Fusion& fusion, uint64_t needed, uint64_t seeded) {
  const Graph forward = with_rules_only(fusion.graph());
  Capture capture(has_rule);
  const Tensors grads = add_inputs(capture, forward, forward.outputs);
  const Tensors inputs = add_inputs(capture, forward, forward.inputs);
  const Tensors outputs = add_inputs(capture, forward, forward.outputs);

  GraphBackward pass(forward);
  pass.run_forward(inputs, needed);
  // A rule may read its op's saved output. A longer program computes it again, as it may have been summed.
  if (fusion.is_one_op() && forward.nodes.size() == 1) pass.set_value(forward.outputs[0], outputs[0]);
  for (size_t i = 0; i < forward.outputs.size(); ++i) {
    if (has_bit(seeded, i)) pass.add_grad(forward.outputs[i], grads[static_cast<int>(i)]);
  }
  pass.run_backward();

  SmallVector<FusionDerivative::Result> results;
  Tensors computed;
  for (int i = 0; i < inputs.size(); ++i) {
    const Tensor grad = pass.grad_of(forward.inputs[static_cast<size_t>(i)]);
    if (!grad.defined()) continue;
    computed.push_back(cast(grad, inputs[i].dtype()));
    const Tensor* same = std::ranges::find_if(grads, [&](const Tensor& seed) { return seed.is(computed.back()); });
    results.push_back({i, same != grads.end() ? static_cast<int>(same - grads.begin()) : -1});
  }
  Graph graph = capture.finish(computed);

  const std::vector<bool> live = live_values(graph);
  const std::vector<ValueId> offered = std::exchange(graph.inputs, {});
  SmallVector<Argument> arguments;
  auto next = offered.begin();
  for (const auto& [kind, count] :
       {std::pair(Argument::Kind::kGrad, grads.size()), std::pair(Argument::Kind::kInput, inputs.size()),
        std::pair(Argument::Kind::kOutput, outputs.size())}) {
    for (int index = 0; index < count; ++index, ++next) {
      if (!live[static_cast<size_t>(*next)]) continue;
      graph.inputs.push_back(*next);
      arguments.push_back({kind, index});
    }
  }
  return new FusionDerivative{needed, seeded, arguments, results, Fusion(std::move(graph), false)};
}

}  // namespace

const FusionDerivative& derivative_of(const Fusion& fusion, uint64_t needed_inputs, uint64_t seeded_outputs) {
  const auto matches = [&](const FusionDerivative& known) {
    return known.needed_inputs == needed_inputs && known.seeded_outputs == seeded_outputs;
  };
  return find_or_add<FusionDerivative>(fusion.derivatives, matches,
                                       [&] { return derive(fusion, needed_inputs, seeded_outputs); });
}

}  // namespace sampan
