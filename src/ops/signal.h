#pragma once

#include "graph/op.h"
#include "sampan/ops/signal.h"

namespace sampan {

// The input has 32-bit or 64-bit floats.
struct Fft {
  enum class Kind { kForward, kInverse, kFromReal, kToReal };
  Kind kind = Kind::kForward;
  int axis = 0;
  // Of the whole signal.
  Size length;
  FftScale scale = FftScale::kNone;
  void map_sizes(SizeMap map) { map(length); }
};
extern const Op kFft;

}  // namespace sampan
