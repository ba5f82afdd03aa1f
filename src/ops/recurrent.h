#pragma once

#include "graph/op.h"
#include "sampan/ops/recurrent.h"

namespace sampan {

struct Recurrent {
  // The inputs. The extents are int64, and the others have one dtype.
  static constexpr int kX = 0, kWeight = 1, kInner = 2, kHidden = 3, kCell = 4, kExtents = 5;

  RecurrentCell cell;
  bool reverse = false;
  bool all_cells = false;
};
// A composition whose body takes a step at a time, and so needs to know their number.
extern const Op kRecurrent;

}  // namespace sampan
