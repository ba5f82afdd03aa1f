#pragma once

#include "graph/op.h"
#include "sampan/ops/windows.h"

namespace sampan {

struct Lattice {
  int axis = 0;
  Shape sizes;
  Ints steps;
  int64_t offset = 0;
  void map_sizes(SizeMap map) { map(sizes); }
};
extern const Op kLattice;

}  // namespace sampan
