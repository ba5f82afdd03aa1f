#include "backends/cpu/isa/winograd.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "backends/cpu/caches.h"
#include "backends/cpu/isa/shares.h"
#include "backends/cpu/isa/winograd_points.h"

namespace sampan::cpu::isa::winograd {
namespace {

constexpr int kWideFilterSide = 5;
using Taps = std::array<const float*, static_cast<size_t>(kWideFilterSide) * kWideFilterSide>;

// Points take up to four times the room of the filters, so no layer keeps them. A pass maps its filters anew.
enum class FilterPoints : uint8_t {
  kEachThread,  // Small ones stay in the level 2 cache of each thread.
  kShared,      // Many tiles repay mapping them once, and fetching them for each task.
  kEachTask,    // Otherwise a task maps a block at a time, which never leaves the cache.
};

// A task is a block of tiles and a slice of the panels. A step is a block of source channels under one piece.
struct Plan {
  Plan(const Pass& pass, int64_t filter_side);

  // In multiply-adds of vectors.
  double cost() const;

  int64_t steps() const { return pieces * source_blocks; }
  int64_t tasks() const { return tile_blocks * slices; }
  Range sources_of(int64_t step) const { return piece_of(pass.filters.sources(), source_block, step % source_blocks); }
  int64_t first_row_of(int64_t step) const { return step / source_blocks / piece_columns * filter_side; }
  int64_t first_column_of(int64_t step) const { return step / source_blocks % piece_columns * filter_side; }
  Range tiles_of(int64_t task) const { return piece_of(tiles, tile_block, task % tile_blocks); }
  std::span<const Panel> panels_of(int64_t task) const {
    const Range slice = piece_of(std::ssize(pass.filters.panels()), panel_slice, task / tile_blocks);
    return pass.filters.panels().subspan(slice.first, slice.count);
  }
  Tiling tiling_of(int64_t step) const;
  Taps taps_of(int64_t step, const Panel& panel) const;
  void map_filters(int64_t step, const Panel& panel, Points to) const;
  int64_t blocks() const { return steps() * std::ssize(pass.filters.panels()); }
  // In memory that holds the points of all blocks, those of one. A vector's gap spreads them over the cache's sets.
  int64_t block_start(int64_t step, const Panel& panel) const {
    const int64_t index = step * std::ssize(pass.filters.panels()) + (&panel - pass.filters.panels().data());
    return ((step * pass.filters.width() + panel.first) * source_block + index * kLanes) * kPoints;
  }
  int64_t all_blocks_size() const { return block_start(steps(), pass.filters.panels()[0]); }
  Points block_points(float* start, const Panel& panel) const {
    return {start, 0, source_block * panel.width() + kLanes};
  }
  void map_blocks(int64_t begin, int64_t end, float* all) const;

  const Pass& pass;
  int64_t filter_side;
  int64_t piece_columns;
  int64_t pieces;
  Tiling sources;
  Tiling results;
  int64_t tiles;
  int64_t threads;
  FilterPoints filter_points;
  int64_t tile_block;
  int64_t tile_blocks;
  int64_t source_block;
  int64_t source_blocks;
  int64_t panel_slice;
  int64_t slices;
};

Plan::Plan(const Pass& pass, int64_t filter_side)
    : pass(pass),
      filter_side(filter_side),
      piece_columns(ceil_div(pass.window.width.kernel, filter_side)),
      pieces(piece_columns * ceil_div(pass.window.height.kernel, filter_side)),
      sources(source_tiling(pass.window, kSourceSide + 1 - filter_side)),
      results(result_tiling(pass.window, kSourceSide + 1 - filter_side)),
      tiles(pass.window.batch * results.rows.tiles * results.columns.tiles) {
  const int64_t channels = pass.filters.sources(), width = pass.filters.width();
  const int64_t panel_width = pass.filters.panels()[0].width();
  const auto panels = std::ssize(pass.filters.panels());
  // The floats of one point that fill the level 2 cache.
  const int64_t cache = cache_sizes().l2 / static_cast<int64_t>(sizeof(float)) / kPoints;
  const int64_t filters = pieces * channels * width;
  constexpr int64_t kFewTiles = 48, kMostShared = 1 << 16;
  threads = threads_for(tiles * filters * kPoints);
  filter_points = filters <= cache * 2 / 5                      ? FilterPoints::kEachThread
                  : tiles > kFewTiles && filters <= kMostShared ? FilterPoints::kShared
                                                                : FilterPoints::kEachTask;

  int64_t most_tiles = kFewTiles, most_results = 128;
  if (filter_points == FilterPoints::kEachTask) {
    source_block = even_piece(channels, std::clamp<int64_t>(cache / 4 / panel_width, 32, 128), kLanes);
    most_results = std::clamp<int64_t>(cache / 3 / std::min(tiles, kFewTiles), panel_width, kMostChannels);
  } else {
    source_block = even_piece(channels, 128, kLanes);
    const int64_t room = cache * 3 / 5 - (filter_points == FilterPoints::kEachThread ? filters : 0);
    most_tiles = std::clamp<int64_t>(room / (source_block + std::min(width, most_results)), 16, kFewTiles) / 8 * 8;
  }
  source_blocks = ceil_div(channels, source_block);
  // A sliver of channels is not worth mapping the sources again.
  const bool takes_all = width <= std::min(most_results + kLanes, kMostChannels);
  slices = takes_all ? 1 : ceil_div(panels, most_results / panel_width);
  tile_blocks = ceil_div(tiles, most_tiles);
  // Threads share out the larger operand, so that each maps only a part of it.
  if (tile_blocks == 1 && width > tiles) slices = std::min(panels, round_up(slices, threads));
  if (tile_blocks * slices % threads != 0) tile_blocks = round_up(tile_blocks, threads);
  panel_slice = ceil_div(panels, slices);
  slices = ceil_div(panels, panel_slice);
  tile_block = tile_blocks > 8 * threads ? most_tiles : round_up(ceil_div(tiles, tile_blocks), kRowUnit);
  tile_blocks = ceil_div(tiles, tile_block);
}

double Plan::cost() const {
  constexpr double kSourceMap = 220, kResultMap = 200, kFilterMap = 200, kProductWrite = 4 * kPoints;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double result_vectors = real(pass.filters.width()) / kLanes;
  const double filter_vectors = real(pieces * sources.channels) * result_vectors;
  const double for_each_tile = filter_vectors * kPoints + real(steps()) * result_vectors * kProductWrite +
                               real(pieces * slices * ceil_div(sources.channels, kLanes)) * kSourceMap +
                               real(ceil_div(results.channels, kLanes)) * kResultMap;
  return real(round_up(tiles, kRowUnit)) * for_each_tile +
         filter_vectors * kFilterMap * real(filter_points == FilterPoints::kEachTask ? tile_blocks : 1);
}

Tiling Plan::tiling_of(int64_t step) const {
  Tiling tiling = sources;
  tiling.rows.origin += first_row_of(step) * tiling.rows.dilation;
  tiling.columns.origin += first_column_of(step) * tiling.columns.dilation;
  return tiling;
}

Taps Plan::taps_of(int64_t step, const Panel& panel) const {
  const int64_t top = first_row_of(step), left = first_column_of(step), first_source = sources_of(step).first;
  const int64_t width = pass.window.width.kernel;
  Taps taps{};
  for (int64_t y = 0; y < std::min(filter_side, pass.window.height.kernel - top); ++y) {
    for (int64_t x = 0; x < std::min(filter_side, width - left); ++x) {
      const int64_t tap = pass.first_tap + (top + y) * width + left + x;
      taps[y * filter_side + x] = pass.filters.at(0, panel, tap * sources.channels + first_source);
    }
  }
  return taps;
}

void Plan::map_filters(int64_t step, const Panel& panel, Points to) const {
  const Taps taps = taps_of(step, panel);
  filters_to_points(std::span(taps).first(filter_side * filter_side), sources_of(step).count * panel.width(), to);
}

void Plan::map_blocks(int64_t begin, int64_t end, float* all) const {
  const std::span<const Panel> panels = pass.filters.panels();
  for (int64_t block = begin; block < end; ++block) {
    const int64_t step = block / std::ssize(panels);
    const Panel& panel = panels[block % std::ssize(panels)];
    map_filters(step, panel, block_points(all + block_start(step, panel), panel));
  }
}

class Worker {
 public:
  Worker(const Plan& plan, float* shared_filters, std::atomic<bool>& finite)
      : plan_(plan), finite_(finite), filters_(shared_filters), rows_(plan.tile_block), offsets_(plan.source_block) {
    const PackedFilters& filters = plan.pass.filters;
    // The points of a vector of sources lie together, so that their map writes one stretch of memory.
    const int64_t vector_stride = spread_stride(int64_t{kPoints} * kLanes);
    const int64_t source_stride = plan.source_block / kLanes * vector_stride;
    const int64_t product_stride =
        round_up(std::min(filters.width(), plan.panel_slice * filters.panels()[0].width()), kLanes);
    const int64_t point_stride = spread_stride(plan.tile_block * product_stride);
    const int64_t filters_size = plan.filter_points == FilterPoints::kEachThread ? plan.all_blocks_size()
                                 : plan.filter_points == FilterPoints::kShared
                                     ? 0
                                     : kPoints * plan.block_points(nullptr, filters.panels()[0]).point_stride;
    thread_local KeptSpace space;
    float* const free = space.floats(plan.tile_block * source_stride + kPoints * point_stride + filters_size);
    sources_ = {free, source_stride, kLanes, vector_stride};
    products_ = {free + plan.tile_block * source_stride, product_stride, point_stride};
    if (filters_size > 0) filters_ = products_.at(kPoints);
    if (plan.filter_points == FilterPoints::kEachThread) plan.map_blocks(0, plan.blocks(), filters_);
    for (int64_t i = 0; i < plan.tile_block; ++i) rows_[i] = {i * source_stride, i * product_stride};
    for (int64_t i = 0; i < plan.source_block; ++i) offsets_[i] = i / kLanes * vector_stride + i % kLanes;
  }

  void operator()(int64_t task, int64_t /*end*/) {
    if (!finite_.load(std::memory_order_relaxed)) return;
    const Range tiles = plan_.tiles_of(task);
    const std::span<const Panel> panels = plan_.panels_of(task);
    const Range results{panels[0].first, panels.back().first + panels.back().columns - panels[0].first};
    for (int64_t step = 0; step < plan_.steps(); ++step) {
      const Range channels = plan_.sources_of(step);
      sources_to_points(plan_.tiling_of(step), plan_.pass.x, tiles, channels, sources_);
      for (const Panel& panel : panels) {
        const Points filters = filters_of(step, panel);
        if (plan_.filter_points == FilterPoints::kEachTask) plan_.map_filters(step, panel, filters);
        foresee(task, step, panels, panel);
        FilterProduct product{.offsets = offsets_.data(), .depth = channels.count, .accumulate = step > 0};
        // Whole vectors are quicker to store.
        Panel padded = panel;
        padded.columns = panel.width();
        for (int point = 0; point < kPoints; ++point) {
          product.source = sources_.at(point);
          product.filters = filters.at(point);
          product.result = products_.at(point) + (panel.first - results.first);
          product.upcoming = upcoming_[point];
          multiply_rows(padded, product, std::span(rows_).first(tiles.count));
        }
      }
    }
    if (!points_to_results(products_, plan_.results, tiles, results, plan_.pass)) finite_ = false;
  }

 private:
  Points filters_of(int64_t step, const Panel& panel) const {
    const bool holds_all = plan_.filter_points != FilterPoints::kEachTask;
    return plan_.block_points(filters_ + (holds_all ? plan_.block_start(step, panel) : 0), panel);
  }

  // What the product of each point fetches: filters that are not in the cache, or else the next task's pixels.
  void foresee(int64_t task, int64_t step, std::span<const Panel> panels, const Panel& panel) {
    upcoming_.fill({});
    const bool is_last = &panel == &panels.back();
    const Panel& next_panel = is_last ? panels[0] : *(&panel + 1);
    const int64_t next_step = is_last ? (step + 1) % plan_.steps() : step;
    const int64_t count = plan_.sources_of(next_step).count * next_panel.width();
    if (plan_.filter_points == FilterPoints::kEachTask) {
      const Taps taps = plan_.taps_of(next_step, next_panel);
      const int64_t shares = kPoints / (plan_.filter_side * plan_.filter_side), share = count / shares;
      for (int64_t tap = 0; tap < plan_.filter_side * plan_.filter_side; ++tap) {
        if (taps[tap] == nullptr) continue;
        for (int64_t i = 0; i < shares; ++i) upcoming_[tap * shares + i] = {taps[tap] + i * share, share};
      }
    } else if (plan_.filter_points == FilterPoints::kShared) {
      const Points filters = filters_of(step, panel);
      for (int point = 1; point < kPoints; ++point) upcoming_[point - 1] = {filters.at(point), filters.point_stride};
      upcoming_.back() = {filters_of(next_step, next_panel).data, count};
    } else if (step + 1 == plan_.steps() && &panel == panels.data()) {
      foresee_pixels(plan_.tiles_of(task + 1));
    }
  }

  // Each point takes one row of a sixth of the tiles.
  void foresee_pixels(Range tiles) {
    const auto& [rows, columns, channels] = plan_.sources;
    for (int64_t part = 0; part < kSourceSide; ++part) {
      const int64_t tile = tiles.first + tiles.count * part / kSourceSide;
      const int64_t count = tiles.first + tiles.count * (part + 1) / kSourceSide - tile;
      const int64_t line = tile / columns.tiles, top = rows.start(line % rows.tiles);
      const int64_t x = std::clamp<int64_t>(columns.start(tile % columns.tiles) + 1, 0, columns.size);
      for (int64_t i = 0; i < kSourceSide; ++i) {
        const int64_t y = top + i * rows.dilation;
        if (y < 0 || y >= rows.size) continue;
        upcoming_[part * kSourceSide + i] = {
            plan_.pass.x + ((line / rows.tiles * rows.size + y) * columns.size + x) * channels,
            count * columns.side * channels};
      }
    }
  }

  const Plan& plan_;
  std::atomic<bool>& finite_;
  Points sources_;
  Points products_;
  float* filters_;
  std::vector<Row> rows_;
  std::vector<int64_t> offsets_;
  std::array<Upcoming, kPoints> upcoming_;
};

bool compute(const Plan& plan) {
  Scratch shared;
  if (plan.filter_points == FilterPoints::kShared) {
    shared = floats(plan.all_blocks_size());
    parallel_for(plan.blocks(), 1,
                 [&](int64_t begin, int64_t end) { plan.map_blocks(begin, end, shared.as<float>()); });
  }
  std::atomic<bool> finite = true;
  share_pieces(plan.tasks(), plan.threads, 1, 1, [&] { return Worker(plan, shared.as<float>(), finite); });
  return finite;
}

}  // namespace

bool run(const Pass& pass) {
  const Window& window = pass.window;
  const bool applies = window.groups == 1 && window.height.stride == 1 && window.width.stride == 1 &&
                       pass.rows.step == 1 && pass.columns.step == 1 && pass.plane_stride == 0;
  if (!applies || pass.taps() < 4) return false;
  const Plan narrow(pass, kFilterSide), wide(pass, kWideFilterSide);
  const Plan& plan = wide.cost() < narrow.cost() ? wide : narrow;
  const double direct = static_cast<double>(pass.pixels() * pass.taps() * window.in_channels) *
                        static_cast<double>(pass.filters.width()) / kLanes;
  return plan.cost() < direct && compute(plan);
}

}  // namespace sampan::cpu::isa::winograd
