#pragma once

#include "graph/op.h"
#include "sampan/ops/vector_norm.h"

namespace sampan {

// The axes are not negative, and none means all.
struct VectorNorm {
  double p = 2;
  Ints axes;
  bool keepdim = false;
};
// A composition.
extern const Op kVectorNorm;

}  // namespace sampan
