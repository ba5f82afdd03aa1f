#pragma once

#include "graph/op.h"

// Products and reductions along a list of edges, each from a row of one matrix to a row of another. Sparse matrices
// and graph networks are built on them. Their kernels never hold a row for each edge, as their bodies do.
namespace sampan {

struct Edges {
  // Of the result. Unused by kEdgeDot.
  Size rows = 0;
  // Used by kEdgeExtreme.
  bool largest = true;
  void map_sizes(SizeMap map) { map(rows); }
};

// Compositions of (x, sources, targets), then optional weights for the first and y for the last. Indices are int64.
extern const Op kEdgeSum, kEdgeExtreme, kEdgeDot;

// Row t is the sum of weights[e] * x[sources[e]] over the edges e with targets[e] = t. Undefined weights are ones.
Tensor edge_sum(const Tensor& x, const Tensor& sources, const Tensor& targets, const Tensor& weights, Size rows);
// The largest or smallest in place of the sum, or zeros for a row with no edge. Ties share the gradient.
Tensor edge_extreme(const Tensor& x, const Tensor& sources, const Tensor& targets, Size rows, bool largest);
// For each edge, the dot product of x[sources[e]] and y[targets[e]].
Tensor edge_dot(const Tensor& x, const Tensor& sources, const Tensor& targets, const Tensor& y);

}  // namespace sampan
