#include "graph/region.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "core/symbolic.h"

namespace sampan {
namespace {

// Gives new numbers to the values and symbols of `whole`, as they are met.
class Cut {
 public:
  explicit Cut(const Graph& whole) : whole_(whole) {}

  Graph make(std::span<const Node> nodes, ValueIds& inputs, const ValueIds& outputs,
             FunctionRef<Tensor(ValueId)> constant) {
    for (const ValueId input : inputs) graph_.inputs.push_back(define(input));
    for (const ValueId output : outputs) graph_.outputs.push_back(value(output));
    for (const Node& node : std::views::reverse(nodes)) {
      if (std::ranges::any_of(node.outputs, [&](ValueId output) { return values_.contains(output); })) add(node);
    }
    std::ranges::reverse(graph_.nodes);
    // A spec may bring in further values, as the sources of its symbols.
    while (graph_.values.size() < met_.size()) {
      const auto [original, is_defined] = met_[graph_.values.size()];
      for (Size& axis : graph_.values.emplace_back(whole_.spec(original)).shape) axis = size(axis);
      if (is_defined) continue;
      if (const Tensor tensor = constant(original); tensor.defined()) {
        graph_.constants.push_back({value(original), tensor});
      } else {
        graph_.inputs.push_back(value(original));
        inputs.push_back(original);
      }
    }
    return std::move(graph_);
  }

 private:
  struct Met {
    ValueId original = kNoValue;
    bool is_defined = false;
  };

  void add(Node node) {
    for (ValueId& output : node.outputs) output = define(output);
    for (ValueId& input : node.inputs) input = value(input);
    node.attributes.map_sizes([&](Size original) { return size(original); });
    graph_.nodes.push_back(std::move(node));
  }

  ValueId value(ValueId original) {
    if (original == kNoValue) return kNoValue;
    const auto [place, is_new] = values_.try_emplace(original, static_cast<ValueId>(met_.size()));
    if (is_new) met_.push_back({original});
    return place->second;
  }

  ValueId define(ValueId original) {
    const ValueId local = value(original);
    met_[static_cast<size_t>(local)].is_defined = true;
    return local;
  }

  Size size(Size original) {
    return substitute(original, [&](int number) {
      const SymbolSource& source = whole_.symbols[static_cast<size_t>(number)];
      const auto [place, is_new] = symbols_.try_emplace(number, static_cast<int>(graph_.symbols.size()));
      if (is_new) graph_.symbols.push_back({source.kind, value(source.value), source.index});
      return symbol(place->second, source.kind == SymbolSource::Kind::kElement);
    });
  }

  const Graph& whole_;
  Graph graph_;
  std::vector<Met> met_;
  std::unordered_map<ValueId, ValueId> values_;
  std::unordered_map<int, int> symbols_;
};

void visit_region_constants(const Node& node, FunctionRef<void(const Tensor&)> visit) {
  if (!node.op->has(kHasRegions)) return;
  for (const auto& region : node.attributes.as<Regions>().regions) {
    for (const Constant& constant : region->graph.constants) visit(constant.tensor);
    for (const Node& inner : region->graph.nodes) visit_region_constants(inner, visit);
  }
}

}  // namespace

void Regions::map_sizes(SizeMap map) {
  for (Spec& result : results) {
    for (Size& size : result.shape) {
      if (size != Size::unknown()) map(size);
    }
  }
}

void map_regions(Node& node, FunctionRef<Region(const Region&)> replace) {
  if (!node.op->has(kHasRegions)) return;
  Regions changed = node.attributes.as<Regions>();
  for (auto& region : changed.regions) region = std::make_shared<const Region>(replace(*region));
  node.attributes = Attributes(changed);
}

Graph cut_graph(const Graph& whole, std::span<const Node> nodes, ValueIds& inputs, const ValueIds& outputs,
                FunctionRef<Tensor(ValueId)> constant) {
  return Cut(whole).make(nodes, inputs, outputs, constant);
}

Graph with_constants_as_inputs(Graph graph, std::span<const Tensor> tensors) {
  std::unordered_map<const TensorHeader*, size_t> input_of;
  for (const Tensor& tensor : tensors) {
    input_of[tensor.header()] = graph.inputs.size();
    // This value stays only for a tensor that is no constant of this graph.
    graph.inputs.push_back(static_cast<ValueId>(graph.values.size()));
    graph.values.push_back(tensor.spec());
  }
  for (const Constant& constant : std::exchange(graph.constants, {})) {
    const auto found = input_of.find(constant.tensor.header());
    if (found == input_of.end()) {
      graph.constants.push_back(constant);
    } else {
      graph.inputs[found->second] = constant.value;
    }
  }
  for (Node& node : graph.nodes) {
    Tensors used;
    visit_region_constants(node, [&](const Tensor& tensor) {
      const auto found = input_of.find(tensor.header());
      if (found == input_of.end() || std::ranges::any_of(used, [&](const Tensor& x) { return x.is(tensor); })) return;
      used.push_back(tensor);
      node.inputs.push_back(graph.inputs[found->second]);
    });
    if (used.empty()) continue;
    map_regions(node, [&](const Region& region) { return Region{with_constants_as_inputs(region.graph, used)}; });
  }
  return graph;
}

}  // namespace sampan
