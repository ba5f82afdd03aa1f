#pragma once

#include "graph/op.h"
#include "sampan/ops/decoding.h"

namespace sampan {

// Takes the arguments of `viterbi`, as int64 and as one of float32 and float64.
extern const Op kViterbi;
// From int64 parents to the beam that each of the last beams was on at each time.
extern const Op kTraceBeams;

}  // namespace sampan
