// Moves images and filters to Winograd's points and back. Those that come back return whether all values are finite.
#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/isa/packed_filters.h"
#include "backends/cpu/isa/winograd_transforms.h"

namespace sampan::cpu::isa::winograd {

// Tiles along one axis of an image. A tile's pixels are `dilation` apart, so as many tiles interleave.
struct TileAxis {
  int64_t size;
  // Where the first tile starts.
  int64_t origin;
  int64_t dilation;
  // The results of a tile.
  int64_t side;
  int64_t tiles;

  int64_t start(int64_t tile) const {
    return origin + (dilation == 1 ? tile * side : tile / dilation * dilation * side + tile % dilation);
  }
};

// Channels-last images under a grid of tiles.
struct Tiling {
  TileAxis rows;
  TileAxis columns;
  int64_t channels;
};

Tiling result_tiling(const Window& window, int64_t side);
Tiling source_tiling(const Window& window, int64_t side);

// A matrix for each point. It is row-major if the vectors of a row are kLanes apart.
struct Points {
  float* data;
  int64_t row_stride;
  int64_t point_stride;
  int64_t vector_stride = kLanes;

  float* at(int64_t point) const { return data + point * point_stride; }
  // `column` is a multiple of kLanes.
  Points from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column / kLanes * vector_stride, row_stride, point_stride, vector_stride};
  }
};

// `count` sets of points, each with `rows` rows of `width` floats, a multiple of kLanes.
class PointBuffer {
 public:
  PointBuffer() = default;
  PointBuffer(int64_t rows, int64_t width, int64_t count = 1)
      : width_(width), point_stride_(spread_stride(rows * width)), data_(floats(count * kPoints * point_stride_)) {}

  Points operator[](int64_t index) const {
    return {data_.as<float>() + index * kPoints * point_stride_, width_, point_stride_};
  }

 private:
  int64_t width_ = 0;
  int64_t point_stride_ = 0;
  Scratch data_;
};

inline constexpr int64_t kMostChannels = 256;

// These have a row for each tile, and take at most kMostChannels channels.
void sources_to_points(const Tiling& tiling, const float* images, Range tiles, Range channels, Points to);
void results_to_points(const Tiling& tiling, const float* images, Range tiles, Range channels, Points to);
// The pass gives the bias, the epilogue and the images.
bool points_to_results(Points from, const Tiling& tiling, Range tiles, Range channels, const Pass& pass);

// Maps `count` floats of each tap of a square filter, whose side is 3 or 5. A null tap is zero.
void filters_to_points(std::span<const float* const> taps, int64_t count, Points to);
// Reads a row of `inputs` channels for each of `outputs` channels, whose filters lie `filter_stride` apart.
bool points_to_filters(Points from, int64_t outputs, int64_t inputs, bool accumulate, float* filters,
                       int64_t filter_stride);

}  // namespace sampan::cpu::isa::winograd
