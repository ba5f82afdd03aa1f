#pragma once

#include "graph/op.h"
#include "sampan/ops/rearrange.h"

namespace sampan {

// The axes differ and are not negative.
struct Diagonal {
  int64_t offset = 0;
  int row_axis = 0;
  int column_axis = 1;
};
// A view.
extern const Op kDiagonal;

}  // namespace sampan
