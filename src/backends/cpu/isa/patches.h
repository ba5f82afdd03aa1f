// The rows of a convolution's implicit matrix: for each result pixel, the source values under its window.
#pragma once

#include <cstdint>

#include "backends/cpu/isa/matrix_table.h"
#include "backends/cpu/isa/window.h"

namespace sampan::cpu::isa {

// A patch lists its taps in row-major order, and `channels` values at each. Here `pad` may be negative.
struct Patches {
  const float* source;
  int64_t pixel_stride;
  int64_t channels;
  int64_t batch;
  WindowAxis height;
  WindowAxis width;

  int64_t count() const { return batch * height.output * width.output; }
  int64_t depth() const { return height.kernel * width.kernel * channels; }
  // Whether patch i is pixel i, so that the source is the matrix itself.
  bool are_pixels() const;
  // Values [begin, end) of `rows` patches, gathered in `space` at `patch_stride(end - begin)`. If they are pixels,
  // `space` may be null, and they are read where they lie.
  MatrixView matrix(int64_t first_row, int64_t rows, int64_t begin, int64_t end, float* space) const;
};

// An odd number of cache lines, so that a column spreads over all cache sets, with room for a vector past the end.
int64_t patch_stride(int64_t depth);

}  // namespace sampan::cpu::isa
