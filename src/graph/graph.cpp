#include "graph/graph.h"

#include <algorithm>

#include "core/symbolic.h"

namespace sampan {

std::vector<bool> live_values(const Graph& graph) {
  std::vector<bool> live(graph.values.size());
  const auto keep = [&](ValueId value) {
    if (value != kNoValue) live[static_cast<size_t>(value)] = true;
  };
  const auto keep_source = [&](int number) {
    keep(graph.symbols[static_cast<size_t>(number)].value);
    return symbol(number, true);
  };
  std::ranges::for_each(graph.outputs, keep);
  for (const Update& update : graph.updates) {
    keep(update.target);
    keep(update.value);
  }
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId value) { return live[static_cast<size_t>(value)]; })) continue;
    std::ranges::for_each(node->inputs, keep);
    if (graph.symbols.empty()) continue;
    Attributes(node->attributes).map_sizes([&](Size size) { return substitute(size, keep_source); });
  }
  return live;
}

void remove_dead_nodes(Graph& graph) {
  const std::vector<bool> live = live_values(graph);
  const auto is_live = [&](ValueId value) { return live[static_cast<size_t>(value)]; };
  std::erase_if(graph.nodes, [&](const Node& node) { return std::ranges::none_of(node.outputs, is_live); });
  std::erase_if(graph.constants, [&](const Constant& constant) { return !is_live(constant.value); });
}

}  // namespace sampan
