#include "backends/cpu/isa/winograd.h"

#include <algorithm>
#include <atomic>

#include "backends/cpu/isa/gemm_tile.h"
#include "backends/cpu/isa/winograd_points.h"

namespace sampan::cpu::isa::winograd {
namespace {

// The 36 points of a block of filters this many channels square take 144 KiB, which any level 2 cache holds.
constexpr int64_t kChannelBlock = 32;

// A convolution from source images to result images. The input gradient is one too, with the filters turned round.
struct Pass {
  int64_t batch;
  Tiling source_tiling;
  Tiling result_tiling;
  const float* source;
  WeightView weights;
  bool flipped;
  const float* bias;
  float* result;

  int64_t tiles() const { return batch * result_tiling.tile_rows * result_tiling.tile_columns; }
};

Tiling result_tiling(int64_t height, int64_t width, int64_t channels) {
  return {height, width, channels, 0, 0, ceil_div(height, kResultSide), ceil_div(width, kResultSide)};
}

Tiling input_tiling(const Window& window, const Tiling& result) {
  return {window.height.input, window.width.input, window.in_channels, window.height.pad,
          window.width.pad,    result.tile_rows,   result.tile_columns};
}

// Filters come from main memory, so each of the 36 products fetches a share of those that are needed next.
struct Upcoming {
  const float* data = nullptr;
  int64_t rows = 0;
  int64_t row_size = 0;
  int64_t row_stride = 0;

  // g++ drops a call that does nothing but prefetch.
  SAMPAN_INLINE void fetch_share(int point) const {
    constexpr int64_t kLine = 16;
    const int64_t row_lines = ceil_div(row_size, kLine);
    const int64_t end = rows * row_lines * (point + 1) / kPoints;
    int64_t line = rows * row_lines * point / kPoints;
    while (line < end) {
      const int64_t row = line / row_lines;
      for (; line < std::min(end, (row + 1) * row_lines); ++line) {
        __builtin_prefetch(data + row * row_stride + (line - row * row_lines) * kLine, 0, 2);
      }
    }
  }
};

Upcoming upcoming_filters(const WeightView& weights, Range sources, Range results) {
  if (sources.count <= 0) return {};
  const float* data = weights.data + sources.first * weights.source_stride + results.first * weights.result_stride;
  if (weights.source_stride == kTaps) return {data, results.count, sources.count * kTaps, weights.result_stride};
  return {data, sources.count, results.count * kTaps, weights.source_stride};
}

// How a pass is cut. A task computes `tiles` by `results`, `sources` channels at a time.
struct Blocking {
  int64_t tiles;
  int64_t sources;
  int64_t results;
};

// The product of one block, given a way to get the points of each operand for a range of source channels.
template <class Sources, class Filters>
bool compute_block(const Pass& pass, int64_t source_block, Range tiles, Range results, Sources sources, Filters filters,
                   bool fetches_filters) {
  const int64_t columns = round_up(results.count, kLanes);
  const PointBuffer products(tiles.count, columns);
  for (int64_t step = 0; step * source_block < pass.weights.sources; ++step) {
    const Range channels = piece_of(pass.weights.sources, source_block, step);
    const Points left = sources(step, channels);
    const Points right = filters(step, channels);
    Block block{.rows = tiles.count, .columns = columns, .depth = channels.count, .c_stride = columns};
    block.accumulate = step > 0;
    const Range next = piece_of(pass.weights.sources, source_block, step + 1);
    const Upcoming upcoming = fetches_filters ? upcoming_filters(pass.weights, next, results) : Upcoming();
    for (int point = 0; point < kPoints; ++point) {
      upcoming.fetch_share(point);
      block.a = {left.at(point), left.row_stride, 1};
      block.b = {.data = right.at(point), .panel_stride = channels.count * kTileCols};
      block.c = products[0].at(point);
      multiply_block(block);
    }
  }
  return points_to_results(products[0], pass.result_tiling, tiles, results, pass.bias, pass.result);
}

// For many tiles: transforms all filters first, and the sources as they are needed.
bool run_with_stored_filters(const Pass& pass) {
  const WeightView& weights = pass.weights;
  const Blocking blocking{.tiles = even_piece(pass.tiles(), 3 * kTileRows),
                          .sources = even_piece(weights.sources, kMostChannels / 2, kLanes),
                          .results = even_piece(weights.results, kMostChannels, kTileCols)};
  const int64_t steps = ceil_div(weights.sources, blocking.sources);
  const int64_t panels = ceil_div(weights.results, kTileCols);
  const PointBuffer filters(panels * blocking.sources, kTileCols, steps);
  const auto filters_from = [&](int64_t step, Range channels, int64_t result) {
    return filters[step].from(result / kTileCols * channels.count, 0);
  };
  parallel_for(steps * panels, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Range channels = piece_of(weights.sources, blocking.sources, i / panels);
      const Range results = piece_of(weights.results, kTileCols, i % panels);
      filters_to_points(weights, pass.flipped, channels, results, filters_from(i / panels, channels, results.first));
    }
  });

  const int64_t tile_blocks = ceil_div(pass.tiles(), blocking.tiles);
  std::atomic<bool> finite = true;
  parallel_tasks(tile_blocks * ceil_div(weights.results, blocking.results), [&](int64_t task) {
    const Range tiles = piece_of(pass.tiles(), blocking.tiles, task % tile_blocks);
    const Range results = piece_of(weights.results, blocking.results, task / tile_blocks);
    const PointBuffer sources(tiles.count, blocking.sources);
    const auto transform_sources = [&](int64_t /*step*/, Range channels) {
      sources_to_points(pass.source_tiling, pass.source, tiles, channels, sources[0]);
      return sources[0];
    };
    const auto find_filters = [&](int64_t step, Range channels) { return filters_from(step, channels, results.first); };
    if (!compute_block(pass, blocking.sources, tiles, results, transform_sources, find_filters, false)) finite = false;
  });
  return finite;
}

// For few tiles: transforms all sources first, and the filters, four times larger as points, within the cache.
bool run_with_stored_sources(const Pass& pass) {
  const WeightView& weights = pass.weights;
  const Blocking blocking{
      .tiles = pass.tiles(),
      .sources = even_piece(weights.sources, kChannelBlock, kLanes),
      .results = round_up(std::min(kChannelBlock, ceil_div(weights.results, thread_count())), kTileCols)};
  const int64_t steps = ceil_div(weights.sources, blocking.sources);
  const PointBuffer sources(blocking.tiles, blocking.sources, steps);
  constexpr int64_t kTilesPerTask = 8;
  const int64_t tile_blocks = ceil_div(blocking.tiles, kTilesPerTask);
  parallel_for(steps * tile_blocks, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Range tiles = piece_of(blocking.tiles, kTilesPerTask, i % tile_blocks);
      sources_to_points(pass.source_tiling, pass.source, tiles,
                        piece_of(weights.sources, blocking.sources, i / tile_blocks),
                        sources[i / tile_blocks].from(tiles.first, 0));
    }
  });

  std::atomic<bool> finite = true;
  parallel_tasks(ceil_div(weights.results, blocking.results), [&](int64_t task) {
    const Range results = piece_of(weights.results, blocking.results, task);
    const PointBuffer filters(blocking.results / kTileCols * blocking.sources, kTileCols);
    const auto find_sources = [&](int64_t step, Range /*channels*/) { return sources[step]; };
    const auto transform_filters = [&](int64_t /*step*/, Range channels) {
      filters_to_points(weights, pass.flipped, channels, results, filters[0]);
      return filters[0];
    };
    if (!compute_block(pass, blocking.sources, {0, blocking.tiles}, results, find_sources, transform_filters, true)) {
      finite = false;
    }
  });
  return finite;
}

// Stores the smaller operand, so that scratch never exceeds four times the weights.
bool run(const Pass& pass) {
  return pass.tiles() < pass.weights.results ? run_with_stored_sources(pass) : run_with_stored_filters(pass);
}

// Sums the weight gradient over some tiles, a chunk of them at a time.
bool sum_filters(const Window& window, const float* x, const float* dy, Range all_tiles, float* dweight) {
  constexpr int64_t kTileChunk = 64;
  const Tiling outputs = result_tiling(window.height.output, window.width.output, window.out_channels);
  const Tiling inputs = input_tiling(window, outputs);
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
      const Upcoming upcoming{filters, rows.count, columns.count * kTaps, inputs.channels * kTaps};
      for (int point = 0; point < kPoints; ++point) {
        upcoming.fetch_share(point);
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

}  // namespace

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

bool forward(const Window& window, const float* x, const float* weight, const float* bias, float* y) {
  const Tiling result = result_tiling(window.height.output, window.width.output, window.out_channels);
  return run({window.batch, input_tiling(window, result), result, x, forward_view(window, weight), false, bias, y});
}

bool input_grad(const Window& window, const float* dy, const float* weight, const float* bias, float* dx) {
  const Tiling result = result_tiling(window.height.input, window.width.input, window.in_channels);
  const Tiling source{.height = window.height.output,
                      .width = window.width.output,
                      .channels = window.out_channels,
                      .top = kFilterSide - 1 - window.height.pad,
                      .left = kFilterSide - 1 - window.width.pad,
                      .tile_rows = result.tile_rows,
                      .tile_columns = result.tile_columns};
  return run({window.batch, source, result, dy, backward_view(window, weight), true, bias, dx});
}

bool weight_grad(const Window& window, const float* x, const float* dy, float* dweight) {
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
