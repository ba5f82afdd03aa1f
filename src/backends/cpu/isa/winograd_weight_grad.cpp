#include <algorithm>
#include <atomic>

#include "backends/cpu/isa/gemm_tile.h"
#include "backends/cpu/isa/winograd.h"
#include "backends/cpu/isa/winograd_points.h"

namespace sampan::cpu::isa::winograd {
namespace {

// The 36 points of a block of filters this many channels square take 144 KiB, which any level 2 cache holds.
constexpr int64_t kChannelBlock = 32;

// The filters come from main memory, so each of the 36 products fetches a share of them. g++ drops a call that does
// nothing but prefetch.
SAMPAN_INLINE void fetch_share(const float* filters, int64_t rows, int64_t row_size, int64_t row_stride, int point) {
  const int64_t row_lines = ceil_div(row_size, kCacheLineFloats);
  const int64_t end = rows * row_lines * (point + 1) / kPoints;
  int64_t line = rows * row_lines * point / kPoints;
  while (line < end) {
    const int64_t row = line / row_lines;
    for (; line < std::min(end, (row + 1) * row_lines); ++line) {
      __builtin_prefetch(filters + row * row_stride + (line - row * row_lines) * kCacheLineFloats, 0, 2);
    }
  }
}

// Sums the weight gradient over some tiles, a chunk of them at a time.
bool sum_filters(const Window& window, const float* x, const float* dy, Range all_tiles, float* dweight) {
  constexpr int64_t kTileChunk = 64;
  const Tiling outputs = result_tiling(window, kResultSide);
  const Tiling inputs = source_tiling(window, kResultSide);
  const int64_t chunk = even_piece(all_tiles.count, kTileChunk);
  const int64_t input_block = even_piece(inputs.channels, kChannelBlock, kTileCols);
  const int64_t output_block = even_piece(outputs.channels, 8 * kTileRows, kLanes);
  const int64_t input_blocks = ceil_div(inputs.channels, input_block);
  const int64_t output_blocks = ceil_div(outputs.channels, output_block);
  const PointBuffer sources(chunk, input_block, input_blocks);
  const PointBuffer gradients(chunk, output_block, output_blocks);
  std::atomic<bool> finite = true;
  for (int64_t step = 0; step * chunk < all_tiles.count; ++step) {
    const Range part = piece_of(all_tiles.count, chunk, step);
    const Range tiles{all_tiles.first + part.first, part.count};
    parallel_tasks(input_blocks + output_blocks, [&](int64_t task) {
      if (task < input_blocks) {
        sources_to_points(inputs, x, tiles, piece_of(inputs.channels, input_block, task), sources[task]);
      } else {
        const int64_t block = task - input_blocks;
        results_to_points(outputs, dy, tiles, piece_of(outputs.channels, output_block, block), gradients[block]);
      }
    });
    parallel_tasks(output_blocks * input_blocks, [&](int64_t task) {
      const Range rows = piece_of(outputs.channels, output_block, task / input_blocks);
      const Range columns = piece_of(inputs.channels, input_block, task % input_blocks);
      const PointBuffer products(rows.count, input_block);
      Block block{.rows = rows.count, .columns = round_up(columns.count, kLanes), .depth = tiles.count};
      block.c_stride = input_block;
      float* filters = dweight + (rows.first * inputs.channels + columns.first) * kTaps;
      for (int point = 0; point < kPoints; ++point) {
        fetch_share(filters, rows.count, columns.count * kTaps, inputs.channels * kTaps, point);
        block.a = {gradients[task / input_blocks].at(point), 1, output_block};
        block.b = {.data = sources[task % input_blocks].at(point), .row_stride = input_block};
        block.c = products[0].at(point);
        multiply_block(block);
      }
      if (!points_to_filters(products[0], rows.count, columns.count, step > 0, filters, inputs.channels * kTaps)) {
        finite = false;
      }
    });
  }
  return finite;
}

int64_t output_tiles(const Window& window) {
  return window.batch * ceil_div(window.height.output, kResultSide) * ceil_div(window.width.output, kResultSide);
}

bool is_plain_3x3(const WindowAxis& axis) {
  return axis.kernel == kFilterSide && axis.stride == 1 && axis.dilation == 1;
}

bool pays_off(const Window& window) {
  if (window.groups != 1 || !is_plain_3x3(window.height) || !is_plain_3x3(window.width)) return false;
  // Costs are counted in multiply-adds of the register tile, for one channel or one pair of channels.
  constexpr double kTileTransform = 400;
  constexpr double kFilterTransform = 250;
  constexpr double kFilterPacking = 60;
  constexpr double kShortProductPenalty = 1.25;
  const auto tiles = static_cast<double>(output_tiles(window));
  const auto pixels = static_cast<double>(window.batch * window.height.output * window.width.output);
  const auto pairs = static_cast<double>(window.in_channels * window.out_channels);
  const auto channels =
      static_cast<double>(round_up(window.in_channels, kLanes) + round_up(window.out_channels, kLanes));
  const double direct = pairs * (pixels * kTaps + kFilterPacking);
  return pairs * (tiles * kPoints * kShortProductPenalty + kFilterTransform) + tiles * channels * kTileTransform <
         direct;
}

}  // namespace

bool weight_grad(const Window& window, const float* x, const float* dy, float* dweight) {
  if (!pays_off(window)) return false;
  // With small weights each thread sums its own tiles, and shares nothing; otherwise threads share out the channels.
  constexpr int64_t kSmallestSlice = 64;
  constexpr int64_t kMostSlicedFloats = 1 << 21;
  const int64_t tiles = output_tiles(window);
  const int64_t size = window.out_channels * window.in_channels * kTaps;
  const int64_t threads = thread_count();
  const int64_t slices = tiles >= threads * kSmallestSlice && threads * size <= kMostSlicedFloats ? threads : 1;
  if (slices == 1) return sum_filters(window, x, dy, {0, tiles}, dweight);
  const SlicedSum sum(dweight, size, slices);
  std::atomic<bool> finite = true;
  parallel_tasks(slices, [&](int64_t slice) {
    const int64_t first = tiles * slice / slices;
    if (!sum_filters(window, x, dy, {first, tiles * (slice + 1) / slices - first}, sum.slice(slice))) finite = false;
  });
  sum.add_up();
  return finite;
}

}  // namespace sampan::cpu::isa::winograd
