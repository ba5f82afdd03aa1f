#pragma once

#include "sampan/tensor.h"

// x is [batch, channels, ...] with one to three spatial axes.
namespace sampan {

enum class SampleMode : uint8_t { kNearest, kLinear, kCubic };

struct InterpolateOptions {
  // Give one of these two, with an entry for each spatial axis or one for all. Scales also set the coordinates.
  Shape size;
  SmallVector<double, 3> scales;
  SampleMode mode = SampleMode::kNearest;
  // Maps the centres of the corner pixels onto each other.
  bool align_corners = false;
  // Otherwise, linear sampling maps the image's edges onto each other (0), or only the first pixels' centres (1).
  int64_t align_mode = 0;
  // Widens the filter when shrinking.
  bool antialias = false;
};

Tensor interpolate(const Tensor& x, const InterpolateOptions& options);
// x's spatial sizes times the scales, rounded down.
Shape scaled_sizes(const Tensor& x, const SmallVector<double, 3>& scales);

enum class GridPadding : uint8_t { kZeros, kBorder, kReflection };

struct GridSampleOptions {
  // Nearest or linear.
  SampleMode mode = SampleMode::kLinear;
  GridPadding padding = GridPadding::kZeros;
  bool align_corners = true;
};

// `grid` is [batch, ..., spatial axes]. It holds points, last axis first, on a scale where x spans -1 to 1.
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});

}  // namespace sampan
