#include "formats/exporter.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "formats/export_rule.h"
#include "graph/capture.h"
#include "graph/modes.h"

namespace sampan::formats {
namespace {

const ExportRule* rule_for(const Op& op) {
  static const auto kRules = [] {
    std::unordered_map<const Op*, const ExportRule*> rules;
    for (const auto table : {detection_exports, indexing_exports, linalg_exports, math_exports, movement_exports,
                             network_exports, special_exports}) {
      for (const ExportRule& rule : table()) rules.emplace(rule.op, &rule);
    }
    return rules;
  }();
  const auto found = kRules.find(&op);
  return found == kRules.end() ? nullptr : found->second;
}

bool has_rule(const Call& call) {
  const ExportRule* rule = rule_for(call.op);
  return rule != nullptr && (rule->covers == nullptr || rule->covers(call));
}

// The graph with each composition that has no rule replaced by its body, and without its writes to inputs.
Graph lowered(Graph graph) {
  graph.updates.clear();
  remove_dead_nodes(graph);
  Capture capture(has_rule);
  Tensors inputs;
  for (const ValueId input : graph.inputs) {
    Spec spec = graph.spec(input);
    std::ranges::replace_if(spec.shape, &Size::is_symbolic, Size::unknown());
    inputs.push_back(capture.add_input(spec));
  }
  return capture.finish(run_graph(graph, inputs));
}

void refuse_changing_state(const Model& model) {
  for (const Update& update : model.graph.updates) {
    const auto constant = std::ranges::find(model.graph.constants, update.target, &Constant::value);
    if (constant == model.graph.constants.end()) continue;
    for (const Parameter& parameter : model.parameters) {
      if (parameter.tensor.is(constant->tensor)) {
        fail(ErrorKind::kNotImplemented, parameter.name, "each run writes to it, which an exported model cannot do");
      }
    }
  }
}

void check_exportable(const Graph& graph) {
  std::set<std::string_view> unknown;
  for (const Node& node : graph.nodes) {
    if (node.op->run != nullptr) {
      fail(ErrorKind::kNotImplemented, node.op->name, "control flow and tensor arrays cannot be exported");
    }
    if (rule_for(*node.op) == nullptr) unknown.insert(node.op->name);
  }
  std::string names;
  for (const std::string_view name : unknown) names += text(names.empty() ? "" : ", ", name);
  if (!names.empty()) fail(ErrorKind::kNotImplemented, names, "Paddle has no operation to export this as");
}

class Exporter {
 public:
  explicit Exporter(const Model& model)
      : model_(model),
        graph_(lowered(model.graph)),
        program_([this](int number) { return symbol_value(number); }),
        values_(graph_.values.size()),
        used_(graph_.outputs.begin(), graph_.outputs.end()) {
    for (const Node& node : graph_.nodes) used_.insert(node.inputs.begin(), node.inputs.end());
    for (const Constant& constant : graph_.constants) constants_.emplace(constant.value, constant.tensor);
    for (const Parameter& parameter : model.parameters) {
      parameters_.emplace(parameter.tensor.header(), &parameter);
    }
  }

  Program write() {
    check_exportable(graph_);
    for (size_t i = 0; i < graph_.inputs.size(); ++i) write_input(graph_.inputs[i], model_.input_names[i]);
    for (const Node& node : graph_.nodes) write_node(node);
    for (size_t i = 0; i < graph_.outputs.size(); ++i) write_output(i);
    return program_.finish();
  }

 private:
  class NodeExport final : public Export {
   public:
    NodeExport(Exporter& exporter, const char* name, const Node& node)
        : Export(exporter.program_, name, node), exporter_(exporter) {}

    int input_count() const override { return node_.inputs.size(); }
    Value input(int index) const override { return exporter_.value(node_.inputs[index]); }
    Tensor constant(int index) const override { return exporter_.constant(node_.inputs[index]); }
    const Spec& output(int index) const override { return exporter_.graph_.spec(node_.outputs[index]); }
    bool is_used(int output) const override { return exporter_.used_.contains(node_.outputs[output]); }

   private:
    Exporter& exporter_;
  };

  Tensor constant(ValueId id) const {
    const auto found = constants_.find(id);
    return found == constants_.end() ? Tensor() : found->second;
  }

  // A constant is written when it is first read.
  Value value(ValueId id) {
    if (id == kNoValue) return {};
    Value& value = values_[static_cast<size_t>(id)];
    if (!value.defined() && constant(id).defined()) value = write_constant(constant(id));
    return value;
  }

  Value write_constant(const Tensor& tensor) {
    if (const auto found = parameters_.find(tensor.header()); found != parameters_.end()) {
      return program_.parameter(unique_name(found->second->name), tensor, found->second->trainable);
    }
    if (tensor.numel() <= 1)
      return program_.full(tensor.shape(), tensor.numel() == 1 ? item(tensor) : 0, tensor.dtype());
    return program_.parameter(unique_name("constant"), tensor, false);
  }

  // Paddle keeps inputs, outputs and parameters in one scope.
  std::string unique_name(const std::string& wanted) {
    std::string name = wanted;
    while (!names_.insert(name).second) name = text(wanted, "_", ++renamed_);
    return name;
  }

  Value symbol_value(int number) {
    const SymbolSource& source = graph_.symbols[static_cast<size_t>(number)];
    const Value x = value(source.value);
    if (source.kind == SymbolSource::Kind::kAxis) return program_.select(program_.shape_of(x), 0, source.index);
    return program_.cast(program_.select(program_.reshape(x, {element_count(x.shape())}), 0, source.index),
                         DType::kInt64);
  }

  void write_input(ValueId id, const std::string& name) {
    check(names_.insert(name).second, name, "two inputs have this name");
    const Spec& spec = graph_.spec(id);
    Ints shape;
    for (const Size size : spec.shape) shape.push_back(size.is_symbolic() ? -1 : size.value());
    values_[static_cast<size_t>(id)] = program_.emit(
        "data", {}, {string("name", name), int_array("shape", shape), dtype_attribute(spec.dtype), any_place()}, spec);
  }

  void write_node(const Node& node) {
    const ExportRule& rule = *rule_for(*node.op);
    const Values results = rule.write(NodeExport(*this, rule.name, node));
    for (int i = 0; i < std::min<int64_t>(std::ssize(results), node.outputs.size()); ++i) {
      values_[static_cast<size_t>(node.outputs[i])] = {results[static_cast<size_t>(i)].number,
                                                       graph_.spec(node.outputs[i])};
    }
  }

  // Paddle renames what it fetches, so that must not be an input, a parameter or another output. Its predictor
  // would merge equal copies and lose an output, but leaves in-place operations apart.
  void write_output(size_t column) {
    const Value x = value(graph_.outputs[column]);
    Value copy = program_.emit("assign", {x}, {}, x.spec);
    if (column > 0) copy = program_.emit("assign_", {copy}, {}, x.spec);
    const std::string name = unique_name(model_.output_names[column]);
    program_.emit("fetch", {copy}, {string("name", name), int32("col", static_cast<int64_t>(column))}, x.spec);
  }

  const Model& model_;
  Graph graph_;
  ProgramBuilder program_;
  Values values_;
  std::unordered_set<ValueId> used_;
  std::unordered_map<ValueId, Tensor> constants_;
  std::unordered_map<const TensorHeader*, const Parameter*> parameters_;
  std::unordered_set<std::string> names_;
  int64_t renamed_ = 0;
};

}  // namespace

Program export_model(const Model& model) {
  const PlainOps plain;
  refuse_changing_state(model);
  return Exporter(model).write();
}

}  // namespace sampan::formats
