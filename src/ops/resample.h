#pragma once

#include "graph/op.h"
#include "sampan/ops/resample.h"

// Named compositions.
namespace sampan {

// `size` always has an entry for each spatial axis. So has `scales`, unless it is empty.
struct Interpolation : InterpolateOptions {
  // Only of kInterpolateGrad: the shape of the x that was resized.
  Shape source{};
  void map_sizes(SizeMap map) { map(size, source); }
};
// Each is the other's derivative.
extern const Op kInterpolate, kInterpolateGrad;

// grid_sample(x, grid), with GridSampleOptions as its attributes.
extern const Op kGridSample;
// A primitive, from (x, grid, grad) to the gradients of the first two, for the calls that a kernel of kGridSample took.
extern const Op kGridSampleGrad;

}  // namespace sampan
