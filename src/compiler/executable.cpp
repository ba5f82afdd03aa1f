#include "compiler/executable.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/arena.h"
#include "compiler/elementwise_group.h"
#include "compiler/folding.h"
#include "compiler/optimize.h"
#include "compiler/regions.h"
#include "compiler/strided.h"
#include "core/symbolic.h"
#include "core/tensor_state.h"
#include "graph/apply.h"
#include "graph/capture.h"
#include "graph/launch.h"
#include "graph/layout.h"
#include "graph/views.h"
#include "ops/movement.h"
#include "sampan/autograd.h"
#include "sampan/ops/creation.h"

namespace sampan::compiler {
namespace {

size_t index(ValueId value) { return static_cast<size_t>(value); }

// The values that a run keeps to its end.
std::vector<bool> kept_values(const Graph& graph) {
  std::vector<bool> kept(graph.values.size());
  for (const ValueId output : graph.outputs) kept[index(output)] = true;
  for (const SymbolSource& source : graph.symbols) kept[index(source.value)] = true;
  return kept;
}

}  // namespace

class Executable::Run {
 public:
  Run(const Executable& executable, Tensors inputs)
      : graph_(executable.graph_),
        plan_(executable.plan_),
        values_(first_values(graph_, std::move(inputs))),
        layout_(plan_.lay_out([this](Size size) { return bind(size); })),
        arena_(layout_.bytes) {}

  void execute(const Step& step, const Observer* observer) {
    const Node& node = step.node;
    Tensors inputs = step.constants;
    for (int i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].defined() && node.inputs[i] != kNoValue) inputs[i] = values_[index(node.inputs[i])];
    }
    Attributes bound;
    if (step.has_symbols) {
      bound = node.attributes;
      bound.map_sizes([this](Size size) { return bind(size); });
    }
    const Call call{*node.op, inputs, (step.has_symbols ? bound : node.attributes).ref()};
    Tensors outputs;
    const auto run = [&] { return std::span<const Tensor>(outputs = compute(step, call)); };
    observer != nullptr ? (*observer)(call, run) : static_cast<void>(run());
    for (int i = 0; i < node.outputs.size(); ++i) values_[index(node.outputs[i])] = std::move(outputs[i]);
    for (const ValueId value : step.last_uses) values_[index(value)] = {};
  }

  Tensors outputs() const {
    Tensors outputs;
    for (const ValueId value : graph_.outputs) {
      const Tensor& y = values_[index(value)];
      const bool has_views = y.has_data() && state_of(y).storage->use_count() > 1;
      outputs.push_back(has_views ? unconvertible(y) : y);
    }
    return outputs;
  }

 private:
  static std::vector<Tensor> first_values(const Graph& graph, Tensors inputs) {
    std::vector<Tensor> values(graph.values.size());
    for (const Constant& constant : graph.constants) values[index(constant.value)] = constant.tensor;
    for (int i = 0; i < inputs.size(); ++i) {
      make_row_major(inputs[i]);
      values[index(graph.inputs[static_cast<size_t>(i)])] = std::move(inputs[i]);
    }
    return values;
  }

  // For eager code, whose conversion of a channels-last storage would move the memory under this run's views of it.
  static Tensor unconvertible(const Tensor& x) {
    return x.has_data() && state_of(x).storage->is_channels_last() ? restride(x, x.shape(), strides_of(x)) : x;
  }

  Size bind(Size size) {
    if (!size.is_symbolic()) return size;
    if (const auto known = sizes_.find(size.expression()); known != sizes_.end()) return known->second;
    const Size value = substitute(size, [this](int number) {
      const SymbolSource& source = graph_.symbols[static_cast<size_t>(number)];
      const Tensor& x = values_[index(source.value)];
      return source.kind == SymbolSource::Kind::kAxis ? x.size(source.index) : to_sizes(x)[source.index];
    });
    return sizes_[size.expression()] = value;
  }

  Tensors compute(const Step& step, const Call& call) {
    const Op& op = call.op;
    if (op.view != nullptr && !op.has(kConstant)) {
      const Spec output = infer(call)[0];
      if (output.dtype == call.input().dtype()) return {view_of(call, output)};
    }
    if (op.has(kElementwise)) return map_elements(step.node, call);
    if (&op == &kSliceUpdate && is_spare(step, step.node.inputs[0])) return {update_in_place(call)};
    if (step.kernel == nullptr && !host_device().supports(call)) return run_eagerly(call);
    Tensors outputs = planned_outputs(step.node, infer(call));
    step.kernel != nullptr ? step.kernel->run(call, outputs) : launch(call, outputs);
    return outputs;
  }

  // Whether nothing holds the value or its memory but this run and the call of its last step.
  bool is_spare(const Step& step, ValueId value) const {
    const Tensor& x = values_[index(value)];
    return step.last_uses.contains(value) && x.defined() && x.header()->use_count() == 2 && !state_of(x).view &&
           owns_memory_alone(x) && is_row_major(x);
  }

  // So that a loop that fills a tensor row by row does not copy all of it each time.
  static Tensor update_in_place(const Call& call) {
    infer(call);
    copy_into(call.input(1), slice(call.input(), call.attrs<Slice>().ranges));
    return call.input();
  }

  Tensors map_elements(const Node& node, const Call& call) const {
    const Fusion& fusion = &call.op == &kElementwiseGroup ? *call.attrs<ElementwiseGroup>().fusion : Fusion::of(call);
    const Shape space = infer(call)[0].shape;
    Specs specs;
    for (int i = 0; i < fusion.output_count(); ++i) specs.push_back({space, fusion.output_dtype(i)});
    Tensors outputs = planned_outputs(node, std::move(specs));
    if (space.size() == 4 && std::ranges::any_of(call.inputs, has_channels_innermost)) {
      for (const Tensor& output : outputs) attach_storage(output, true);
    }
    launch_fused(call.op, fusion, integers(space), call.inputs, outputs);
    return outputs;
  }

  Tensors planned_outputs(const Node& node, Specs specs) const {
    Tensors outputs;
    for (Spec& spec : specs) {
      const MemoryPlan::Place place = plan_.place_of(node.outputs[outputs.size()], layout_);
      const bool fits = arena_.data() != nullptr && place.bytes > 0 && !is_symbolic(spec.shape) &&
                        element_count(spec.shape).value() <= static_cast<int64_t>(place.bytes) / item_size(spec.dtype);
      outputs.push_back(make_tensor(std::move(spec), host_device()));
      if (fits) state_of(outputs.back()).planned_memory = arena_.data() + place.offset;
    }
    return outputs;
  }

  // Such an op may keep its inputs or return views of them, so it gets none that lie in the arena.
  Tensors run_eagerly(const Call& call) const {
    Tensors inputs;
    for (const Tensor& x : call.inputs) {
      const bool is_planned = x.defined() && x.has_data() && arena_.contains(state_of(x).storage->data());
      inputs.push_back(is_planned ? apply(kClone, {x}) : x.defined() ? unconvertible(x) : x);
    }
    return apply_all(call.op, inputs, call.attributes);
  }

  const Graph& graph_;
  const MemoryPlan& plan_;
  std::vector<Tensor> values_;
  std::unordered_map<uint32_t, Size> sizes_;
  MemoryPlan::Layout layout_;
  Arena arena_;
};

Executable::Executable(Graph graph) {
  check(graph.updates.empty(), "compile", "the graph writes to its inputs or constants");
  const EagerScope eager;
  const GradMode no_history(false);
  graph_ = optimize(std::move(graph), host_device());
  plan_ = MemoryPlan(graph_);
  add_steps();
  for (Step& step : steps_) prepare(step);
  mark_last_uses();
}

Executable::~Executable() { release_idle_arenas(); }

void Executable::add_steps() {
  std::vector<Tensor> constants(graph_.values.size());
  for (const Constant& constant : graph_.constants) {
    make_row_major(constant.tensor);
    constants[index(constant.value)] = constant.tensor;
  }
  for (Node& node : std::exchange(graph_.nodes, {})) {
    Step step{.has_symbols = has_symbolic_sizes(node.attributes)};
    for (const ValueId input : node.inputs)
      step.constants.push_back(input == kNoValue ? Tensor() : constants[index(input)]);
    step.node = std::move(node);
    steps_.push_back(std::move(step));
  }
  const std::vector<bool> kept = kept_values(graph_);
  std::erase_if(graph_.constants, [&](const Constant& constant) { return !kept[index(constant.value)]; });
}

// Each weight is freed as soon as it is packed, so a model never takes twice its size.
void Executable::prepare(Step& step) const {
  compile_regions(step.node);
  Tensors inputs = step.constants;
  Tensors stand_ins;
  for (const ValueId input : step.node.inputs) {
    stand_ins.push_back(input == kNoValue ? Tensor() : make_tensor(graph_.spec(input), host_device()));
  }
  for (int i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) inputs[i] = stand_ins[i];
  }
  step.kernel = host_device().prepare({*step.node.op, inputs, step.node.attributes.ref()});
  for (int i = 0; i < inputs.size() && step.kernel != nullptr; ++i) {
    if (step.constants[i].defined()) step.constants[i] = stand_ins[i];
  }
}

void Executable::mark_last_uses() {
  std::vector<bool> is_used_later = kept_values(graph_);
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    for (const ValueIds* values : {&step->node.outputs, &step->node.inputs}) {
      for (const ValueId value : *values) {
        if (value == kNoValue || is_used_later[index(value)]) continue;
        is_used_later[index(value)] = true;
        step->last_uses.push_back(value);
      }
    }
  }
}

Tensors Executable::run(std::span<const Tensor> inputs, const Observer* observer) const {
  return run_taking(Tensors(inputs.begin(), inputs.end()), observer);
}

Tensors Executable::run_taking(Tensors inputs, const Observer* observer) const {
  const EagerScope eager;
  const GradMode no_history(false);
  Run run(*this, std::move(inputs));
  for (const Step& step : steps_) run.execute(step, observer);
  return run.outputs();
}

}  // namespace sampan::compiler
