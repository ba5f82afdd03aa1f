#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "graph/graph.h"

// NOTE [Regions]
// The first input of a node with regions is a predicate, and each of its regions takes all the other inputs. A region
// is a closed graph with values and symbols of its own. An outer value is one of those inputs, and so is the value that
// an outer symbol is read from; an outer constant is a constant of the region.
namespace sampan {

struct Region {
  Graph graph;
  // If it is set, it runs in place of the graph. It may reuse the memory of an input that nobody else holds.
  std::function<Tensors(Tensors inputs)> compiled{};

  Tensors run(Tensors inputs) const { return compiled ? compiled(std::move(inputs)) : run_graph(graph, inputs); }
};

// The attributes of an op with kHasRegions. Copies share the regions.
struct Regions {
  SmallVector<std::shared_ptr<const Region>, 2> regions;
  // In the outer graph's symbols. A size that depends on what runs is unknown.
  Specs results;

  void map_sizes(SizeMap map);
};

// Replaces each region that the node has.
void map_regions(Node& node, FunctionRef<Region(const Region&)> replace);

// A closed graph that computes `outputs` from `inputs`, by those of `nodes` that it needs. All are in the numbers of
// `whole`. Any other value that it needs is appended to `inputs`, unless `constant` gives a tensor for it.
Graph cut_graph(const Graph& whole, std::span<const Node> nodes, ValueIds& inputs, const ValueIds& outputs,
                FunctionRef<Tensor(ValueId)> constant);

// The graph with a further input for each tensor, which takes its place as a constant, within regions too.
Graph with_constants_as_inputs(Graph graph, std::span<const Tensor> tensors);

}  // namespace sampan
