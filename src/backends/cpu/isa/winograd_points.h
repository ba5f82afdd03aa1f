// Moves images and filters to Winograd's points and back. Those that come back return whether all values are finite.
#pragma once

#include <cstdint>

#include "backends/cpu/isa/convolution_weights.h"
#include "backends/cpu/isa/winograd_transforms.h"

namespace sampan::cpu::isa::winograd {

struct Range {
  int64_t first;
  int64_t count;
};

// The `index`th piece of [0, total).
inline Range piece_of(int64_t total, int64_t piece, int64_t index) {
  return {index * piece, std::min(piece, total - index * piece)};
}

// Channels-last images under a grid of tiles, kResultSide pixels apart, whose first starts at (-top, -left).
struct Tiling {
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t top;
  int64_t left;
  int64_t tile_rows;
  int64_t tile_columns;
};

// A row-major matrix for each point.
struct Points {
  float* data;
  int64_t row_stride;
  int64_t point_stride;

  float* at(int64_t point) const { return data + point * point_stride; }
  Points from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column, row_stride, point_stride};
  }
};

// `count` sets of points, each with `rows` rows of `width` floats, a multiple of kLanes.
class PointBuffer {
 public:
  PointBuffer() = default;
  PointBuffer(int64_t rows, int64_t width, int64_t count = 1)
      : width_(width), point_stride_(odd_lines(rows * width)), data_(floats(count * kPoints * point_stride_)) {}

  Points operator[](int64_t index) const {
    return {data_.as<float>() + index * kPoints * point_stride_, width_, point_stride_};
  }

 private:
  // So that the 36 points of one tile fall in different cache sets.
  static int64_t odd_lines(int64_t count) { return (ceil_div(count, 16) | 1) * 16; }

  int64_t width_ = 0;
  int64_t point_stride_ = 0;
  Scratch data_;
};

inline constexpr int64_t kMostChannels = 256;

// These have a row for each tile, and take at most kMostChannels channels.
void sources_to_points(const Tiling& tiling, const float* images, Range tiles, Range channels, Points to);
void results_to_points(const Tiling& tiling, const float* images, Range tiles, Range channels, Points to);
bool points_to_results(Points from, const Tiling& tiling, Range tiles, Range channels, const float* bias,
                       float* images);

// Writes panels of kTileCols results, one after another, with a row for each source. `flipped` reverses the taps.
void filters_to_points(const WeightView& weights, bool flipped, Range sources, Range results, Points to);
// Reads a row of `inputs` channels for each of `outputs` channels, whose filters lie `filter_stride` apart.
bool points_to_filters(Points from, int64_t outputs, int64_t inputs, bool accumulate, float* filters,
                       int64_t filter_stride);

}  // namespace sampan::cpu::isa::winograd
