#pragma once

#include "graph/op.h"
#include "sampan/ops/sorting.h"

namespace sampan {

// The input has at least one axis, and `axis` is not negative.
struct Ordering {
  int axis = 0;
  bool descending = false;
  // For kTopIndices.
  Size count = 0;
  void map_sizes(SizeMap map) { map(count); }
};
// Each gives indices alone. kArgBest is argmax if descending, or else argmin, and keeps the axis.
extern const Op kArgsort, kTopIndices, kArgBest;

// A random order of the positions of a float64 vector of uniform draws from [0, 1).
extern const Op kShuffle;

struct SearchSorted {
  bool right = false;
};
// (sorted, values), of one dtype.
extern const Op kSearchSorted;

}  // namespace sampan
