#include "backends/cpu/isa/patches.h"

#include <algorithm>

#include "backends/cpu/isa/gemm_tile.h"
#include "backends/cpu/isa/vector.h"

namespace sampan::cpu::isa {
namespace {

bool is_identity(const WindowAxis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.pad == 0 && axis.input == axis.output;
}

// One row of an image. Memory may be read up to `readable` floats from its start.
struct SourceRow {
  const float* data = nullptr;
  int64_t size = 0;
  int64_t readable = 0;
};

// Copies `length` floats from position `at` of the row, with zeros outside it. Writes whole vectors.
void copy_clipped(const SourceRow& row, int64_t at, int64_t length, float* to) {
  for (int64_t i = 0; i < length; i += kLanes) store(to + i, Vec{});
  const int64_t end = std::min(length, row.size - at);
  for (int64_t i = std::max<int64_t>(0, -at); i < end; i += kLanes) {
    store_partial(to + i, load_partial(row.data + at + i, std::min<int64_t>(kLanes, end - i)),
                  std::min<int64_t>(kLanes, end - i));
  }
}

// The same for `count` runs that lie `step` apart in the row and `stride` apart in the target.
void copy_runs(const SourceRow& row, int64_t at, int64_t step, int64_t count, int64_t length, float* to,
               int64_t stride) {
  for (; count > 0 && at < 0; --count, at += step, to += stride) copy_clipped(row, at, length, to);
  const int64_t last_whole = std::min(row.size - length, row.readable - round_up(length, kLanes));
  const float* from = row.data;
  if (length <= 2 * kLanes) {
    const int64_t second = length > kLanes ? kLanes : 0;
    for (; count > 0 && at <= last_whole; --count, at += step, to += stride) {
      store(to, load(from + at));
      store(to + second, load(from + at + second));
    }
  }
  for (; count > 0 && at <= last_whole; --count, at += step, to += stride) {
    for (int64_t i = 0; i < length; i += kLanes) store(to + i, load(from + at + i));
  }
  for (; count > 0; --count, at += step, to += stride) copy_clipped(row, at, length, to);
}

}  // namespace

int64_t patch_stride(int64_t depth) {
  constexpr int64_t kLine = 16;
  return (ceil_div(depth + kLanes - 1, kLine) | 1) * kLine;
}

bool Patches::are_pixels() const { return is_identity(height) && is_identity(width); }

MatrixView Patches::matrix(int64_t first_row, int64_t rows, int64_t begin, int64_t end, float* space) const {
  if (space == nullptr) return {source + first_row * pixel_stride + begin, pixel_stride, 1};
  // A run is a stretch of a patch that is contiguous in the source: a row of taps if they touch, or else one tap.
  const int64_t taps_per_run = width.dilation == 1 && channels == pixel_stride ? width.kernel : 1;
  const int64_t run = taps_per_run * channels;
  const int64_t stride = patch_stride(end - begin);
  const int64_t row_size = (width.input - 1) * pixel_stride + channels;
  const int64_t step = width.stride * pixel_stride;
  const int64_t first_tap = begin / run * taps_per_run;

  int64_t x = first_row % width.output;
  int64_t y = first_row / width.output % height.output;
  int64_t image = first_row / width.output / height.output;
  for (float* to = space; rows > 0;) {
    const int64_t pixels = std::min(rows, width.output - x);
    int64_t tap_y = first_tap / width.kernel;
    int64_t tap_x = first_tap % width.kernel;
    for (int64_t done = begin, skip = begin % run; done < end; done += run - skip, skip = 0) {
      const int64_t length = std::min(run - skip, end - done);
      const int64_t source_y = y * height.stride - height.pad + tap_y * height.dilation;
      SourceRow row;
      if (source_y >= 0 && source_y < height.input) {
        const int64_t index = image * height.input + source_y;
        const int64_t pitch = width.input * pixel_stride;
        row = {source + index * pitch, row_size, (batch * height.input - index - 1) * pitch + row_size};
      }
      const int64_t at = (x * width.stride - width.pad + tap_x * width.dilation) * pixel_stride + skip;
      copy_runs(row, at, step, pixels, length, to + (done - begin), stride);
      tap_x += taps_per_run;
      if (tap_x == width.kernel) {
        tap_x = 0;
        ++tap_y;
      }
    }
    to += pixels * stride;
    rows -= pixels;
    x = 0;
    if (++y == height.output) {
      y = 0;
      ++image;
    }
  }
  return {space, stride, 1};
}

}  // namespace sampan::cpu::isa
