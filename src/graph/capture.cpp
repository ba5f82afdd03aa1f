#include "graph/capture.h"

#include <algorithm>

#include "core/device.h"
#include "core/symbolic.h"
#include "graph/apply.h"
#include "graph/history.h"
#include "graph/launch.h"
#include "graph/layout.h"
#include "graph/open_capture.h"
#include "graph/views.h"
#include "sampan/autograd.h"
#include "sampan/ops/elementwise.h"

namespace sampan {
namespace {

// In place of the index of a value's node.
constexpr int kNoProducer = -1;
constexpr int kHidden = -2;

thread_local Capture* current_capture = nullptr;
std::atomic<uint64_t> capture_count{0};

// Whether a reshape only adds and drops axes of size 1. One that it drops is 1, even if that is not known yet.
bool keeps_its_axes(const Shape& from, const Shape& to) {
  const Size* next = from.begin();
  for (const Size size : to) {
    if (size == 1) continue;
    next = std::find(next, from.end(), size);
    if (next == from.end()) return false;
    ++next;
  }
  return true;
}

// Stand-ins have no strides, so a view that may need a copy is taken to be one only of a tensor that is dense for sure.
bool aliases(const Call& call, const Tensor& output) {
  if (call.op.view == nullptr || call.op.has(kConstant)) return false;
  if (!call.op.has(kMayCopy) || keeps_its_axes(call.input().shape(), output.shape())) return true;
  for (const ViewLink* link = view_link(call.input()); link != nullptr; link = link->parent.get()) {
    if (!link->op->has(kMayCopy)) return false;
  }
  return true;
}

// On 0-d inputs the float32 numbers beside a narrow x would decide the dtype of an elementwise body.
Tensors trace_body(const Call& call) {
  Tensors results = call.op.body(call);
  if (call.op.has(kElementwise) && is_narrow_float(call.input().dtype()) && results[0].dtype() == DType::kFloat32) {
    results[0] = apply(kCast, {results[0]}, Cast{call.input().dtype()});
  }
  return results;
}

}  // namespace

Capture::Capture(Keeps keeps)
    : keeps_(std::move(keeps)), id_(++capture_count), outer_(std::exchange(current_capture, this)) {}
Capture::~Capture() { close(); }

void Capture::close() {
  if (std::exchange(open_, false)) current_capture = outer_;
}

Capture* Capture::current() { return current_capture; }
Capture* exchange_capture(Capture* capture) { return std::exchange(current_capture, capture); }

Tensor Capture::add_value(Spec spec, Device& device) {
  const auto value = static_cast<ValueId>(graph_.values.size());
  check(spec.shape.size() <= kMaxRank, "capture", "a tensor may have ", kMaxRank, " axes, not ", spec.shape.size());
  for (int axis = 0; axis < spec.shape.size(); ++axis) {
    if (spec.shape[axis] != Size::unknown()) continue;
    spec.shape[axis] = symbol(static_cast<int>(graph_.symbols.size()));
    graph_.symbols.push_back({SymbolSource::Kind::kAxis, value, axis});
  }
  graph_.values.push_back(spec);
  producers_.push_back(kNoProducer);
  Tensor x = make_tensor(std::move(spec), device);
  state_of(x).captured = {id_, value};
  return x;
}

Tensor Capture::add_input(Spec spec) {
  Tensor x = add_value(std::move(spec), current_device());
  const ValueId value = state_of(x).captured.value;
  graph_.inputs.push_back(value);
  source_of_tensor_[x.header()] = sources_.size();
  sources_.push_back({x, value, value});
  return x;
}

ValueId Capture::value_of(const Tensor& x) {
  if (!x.defined()) return kNoValue;
  refresh_view(x);
  if (!x.has_data()) {
    check(state_of(x).captured.capture == id_, "capture",
          "a tensor without data comes from another capture or program");
    const ValueId value = state_of(x).captured.value;
    if (producers_[static_cast<size_t>(value)] == kHidden) {
      fail(ErrorKind::kNotImplemented, "capture", "a tensor from a branch or loop is used outside it");
    }
    return value;
  }
  const auto [place, is_new] = source_of_tensor_.try_emplace(x.header(), sources_.size());
  if (is_new) {
    const ValueId value = state_of(add_value(x.spec(), x.device())).captured.value;
    graph_.constants.push_back({value, x});
    source_of_value_[value] = sources_.size();
    sources_.push_back({x, value, value});
  }
  return sources_[place->second].latest;
}

Tensor Capture::stand_in(ValueId value) const {
  Tensor x = make_tensor(graph_.spec(value), current_device());
  state_of(x).captured = {id_, value};
  return x;
}

void Capture::replace(const Tensor& x, const Tensor& value) {
  const ValueId old = value_of(x);
  const ValueId latest = value_of(value);
  const auto source = source_of_tensor_.find(x.header());
  if (block_start_ != kNoValue && (old < block_start_ || source != source_of_tensor_.end())) {
    fail(ErrorKind::kNotImplemented, "capture", "a branch or loop writes in place to a tensor from outside it");
  }
  if (!x.has_data()) state_of(x).captured.value = latest;
  if (!x.has_data() && is_grad_enabled() && requires_grad(value)) state_of(x).stop_gradient = false;
  if (source != source_of_tensor_.end()) sources_[source->second].latest = latest;
  ++state_of(x).rewrites;
}

Size Capture::element_symbol(ValueId value, int index) {
  graph_.symbols.push_back({SymbolSource::Kind::kElement, value, index});
  return symbol(static_cast<int>(graph_.symbols.size()) - 1, true);
}

void Capture::set_producer(const Node& node, int index) {
  for (const ValueId value : node.outputs) producers_[static_cast<size_t>(value)] = index;
}

void Capture::record_into(Block& block, FunctionRef<void()> trace) {
  const auto first_node = std::ssize(graph_.nodes);
  const auto first_input = std::ssize(graph_.inputs);
  const ValueId outer_start = std::exchange(block_start_, static_cast<ValueId>(graph_.values.size()));
  for (Node& node : std::exchange(block.nodes, {})) {
    set_producer(node, static_cast<int>(graph_.nodes.size()));
    graph_.nodes.push_back(std::move(node));
  }
  const auto take_back = [&] {
    std::move(graph_.nodes.begin() + first_node, graph_.nodes.end(), std::back_inserter(block.nodes));
    block.parameters.append(graph_.inputs.begin() + first_input, graph_.inputs.end());
    graph_.nodes.resize(static_cast<size_t>(first_node));
    graph_.inputs.resize(static_cast<size_t>(first_input));
    for (const Node& node : block.nodes) set_producer(node, kHidden);
    for (const ValueId value : block.parameters) producers_[static_cast<size_t>(value)] = kHidden;
    block_start_ = outer_start;
  };
  try {
    trace();
  } catch (...) {
    take_back();
    throw;
  }
  take_back();
}

const Node* Capture::producer(ValueId value) const {
  const int index = producers_[static_cast<size_t>(value)];
  return index < 0 ? nullptr : &graph_.nodes[static_cast<size_t>(index)];
}

Tensor Capture::constant(ValueId value) const {
  const auto source = source_of_value_.find(value);
  return source != source_of_value_.end() ? sources_[source->second].tensor : Tensor();
}

void Capture::add_node(const Call& call, const ValueIds& inputs, const Tensors& outputs) {
  Node node{&call.op, inputs, {}, Attributes(call.attributes)};
  const bool differentiable =
      is_grad_enabled() && !call.op.has(kConstant) && std::ranges::any_of(call.inputs, requires_grad);
  for (const Tensor& output : outputs) {
    node.outputs.push_back(state_of(output).captured.value);
    state_of(output).stop_gradient = !differentiable || !is_inexact(output.dtype());
  }
  set_producer(node, static_cast<int>(graph_.nodes.size()));
  graph_.nodes.push_back(std::move(node));
}

// The body is traced for its specs, and its nodes are then taken back. One that made symbols has to stay inlined.
Tensors Capture::record_composition(const Call& call, const ValueIds& inputs) {
  const size_t node_count = graph_.nodes.size();
  const size_t symbol_count = graph_.symbols.size();
  Tensors results = trace_body(call);
  if (graph_.symbols.size() != symbol_count) return results;
  graph_.nodes.resize(node_count);
  Tensors outputs;
  for (const Tensor& result : results) outputs.push_back(add_value(result.spec(), result.device()));
  add_node(call, inputs, outputs);
  return outputs;
}

Tensors Capture::record(const Call& call) {
  const Op& op = call.op;
  const bool stops_gradients = !is_grad_enabled() && !op.has(kConstant) && OpenCapture::current() != nullptr;
  ValueIds inputs;
  for (const Tensor& x : call.inputs) {
    check_type(op.run != nullptr || !x.defined() || !x.spec().is_list, op.name, "it takes tensors, not a list");
    inputs.push_back(value_of(stops_gradients && requires_grad(x) ? stop_gradient(x) : x));
  }
  if (op.body != nullptr) {
    if (op.infer != nullptr || op.has(kElementwise)) infer(call);
    if (keeps_ && !keeps_(call)) return trace_body(call);
    if (op.infer == nullptr) return record_composition(call, inputs);
  }
  Device& device = common_device(op, call.inputs);
  Tensors outputs;
  for (Spec& spec : infer(call)) outputs.push_back(add_value(std::move(spec), device));
  add_node(call, inputs, outputs);
  if (aliases(call, outputs[0])) link_view(call, outputs[0]);
  return outputs;
}

Graph Capture::finish(std::span<const Tensor> outputs) {
  for (const Tensor& output : outputs) graph_.outputs.push_back(value_of(output));
  for (const Source& source : sources_) {
    if (source.latest != source.original) graph_.updates.push_back({source.original, source.latest});
  }
  close();
  remove_dead_nodes(graph_);
  return std::move(graph_);
}

EagerScope::EagerScope() : suspended_(std::exchange(current_capture, nullptr)) {}
EagerScope::~EagerScope() { current_capture = suspended_; }

Tensor materialize(const Tensor& x, std::string_view reader) {
  Capture* capture = Capture::current();
  if (capture == nullptr) {
    check(
        x.has_data(), reader,
        "the tensor has no data: it comes from a capture that has finished, from a static program, or from LazyGuard");
    return x;
  }
  const bool is_static = OpenCapture::current() != nullptr;
  if (is_static && x.has_data()) return x;
  const ValueId value = capture->value_of(x);
  if (Tensor constant = capture->constant(value); constant.defined()) return constant;
  Graph needed = capture->graph();
  needed.outputs = {value};
  remove_dead_nodes(needed);
  const std::vector<bool> live = live_values(needed);
  const bool varies =
      std::ranges::any_of(needed.inputs, [&](ValueId input) { return live[static_cast<size_t>(input)]; }) ||
      std::ranges::any_of(needed.nodes, [](const Node& node) { return node.op->has(kRandom); });
  check(!varies || !is_static, reader, "a variable has no data until its program runs; fetch it with Executor.run");
  check(!varies, reader, "the tensor's value is not known until the model runs, so it cannot be read during capture");
  needed.inputs.clear();
  const EagerScope eager;
  const GradMode no_history(false);
  return run_graph(needed, {})[0];
}

}  // namespace sampan
