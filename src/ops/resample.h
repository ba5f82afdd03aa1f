#pragma once

#include "graph/op.h"
#include "sampan/ops/resample.h"

// Named compositions.
namespace sampan {

// `size` always has an entry for each spatial axis. So has `scales`, unless it is empty.
struct Interpolation : InterpolateOptions {
  void map_sizes(SizeMap map) { map(size); }
};
extern const Op kInterpolate;

// grid_sample(x, grid), with GridSampleOptions as its attributes.
extern const Op kGridSample;

}  // namespace sampan
