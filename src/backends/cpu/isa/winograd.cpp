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

// NOTE [Filters' points]. Points take up to four times the room of the filters, so no layer keeps them. A pass with
// many tiles maps all its filters first. Otherwise each task maps a block at a time, which never leaves the cache.
//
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
  Points stored(int64_t step, const Panel& panel) const {
    const int64_t before = (step * pass.filters.width() + panel.first) * source_block;
    const int64_t index = step * std::ssize(pass.filters.panels()) + (&panel - pass.filters.panels().data());
    return {stored_filters.as<float>() + (before + index * kLanes) * kPoints, 0, source_block * panel.width() + kLanes};
  }

  const Pass& pass;
  int64_t filter_side;
  int64_t piece_columns;
  int64_t pieces;
  Tiling sources;
  Tiling results;
  int64_t tiles;
  int64_t threads;
  bool stores_filters;
  // Whether the stored points stay in the level 2 cache.
  bool filters_stay;
  int64_t tile_block;
  int64_t tile_blocks;
  int64_t source_block;
  int64_t source_blocks;
  int64_t panel_slice;
  int64_t slices;
  Scratch stored_filters;
  mutable std::atomic<bool> finite = true;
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
  constexpr int64_t kFewTiles = 48, kMostStored = 1 << 16;
  threads = threads_for(tiles * filters * kPoints);
  stores_filters = tiles > kFewTiles * std::min<int64_t>(threads, 2) && filters <= kMostStored;
  filters_stay = stores_filters && filters <= cache * 2 / 5;

  int64_t most_tiles = kFewTiles,
          most_results = std::clamp<int64_t>(cache / 3 / std::min(tiles, kFewTiles), panel_width, kMostChannels);
  source_block = even_piece(channels, std::clamp<int64_t>(cache / 4 / panel_width, 32, 128), kLanes);
  if (stores_filters) {
    source_block = even_piece(channels, 128, kLanes);
    most_results = 128;
    const int64_t room = filters_stay ? cache * 3 / 5 - filters : cache * 3 / 5;
    most_tiles = std::clamp<int64_t>(room / (source_block + std::min(width, most_results)), 16, kFewTiles) / 8 * 8;
  }
  source_blocks = ceil_div(channels, source_block);
  slices = ceil_div(panels, std::max<int64_t>(1, most_results / panel_width));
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
         filter_vectors * kFilterMap * real(stores_filters ? 1 : tile_blocks);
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

// Points whose rows are whole tiles, so that a map reads or writes one stretch of memory.
Points points_by_tile(float* data, int64_t channels) {
  const int64_t vector_stride = spread_stride(int64_t{kPoints} * kLanes);
  return {data, ceil_div(channels, kLanes) * vector_stride, kLanes, vector_stride};
}

class Worker {
 public:
  explicit Worker(const Plan& plan)
      : plan_(plan),
        source_space_(floats(plan.tile_block * points_by_tile(nullptr, plan.source_block).row_stride)),
        sources_(points_by_tile(source_space_.as<float>(), plan.source_block)),
        products_(plan.tile_block, round_up(std::min(plan.pass.filters.width(),
                                                     plan.panel_slice * plan.pass.filters.panels()[0].width()),
                                            kLanes)),
        rows_(plan.tile_block),
        offsets_(plan.source_block) {
    if (!plan.stores_filters) filters_ = PointBuffer(plan.source_block, plan.pass.filters.panels()[0].width());
    for (int64_t i = 0; i < plan.tile_block; ++i) rows_[i] = {i * sources_.row_stride, i * products_[0].row_stride};
    for (int64_t i = 0; i < plan.source_block; ++i) offsets_[i] = i / kLanes * sources_.vector_stride + i % kLanes;
  }

  void operator()(int64_t task, int64_t /*end*/) {
    if (!plan_.finite.load(std::memory_order_relaxed)) return;
    const Range tiles = plan_.tiles_of(task);
    const std::span<const Panel> panels = plan_.panels_of(task);
    const Range results{panels[0].first, panels.back().first + panels.back().columns - panels[0].first};
    for (int64_t step = 0; step < plan_.steps(); ++step) {
      const Range channels = plan_.sources_of(step);
      sources_to_points(plan_.tiling_of(step), plan_.pass.x, tiles, channels, sources_);
      for (const Panel& panel : panels) {
        const Points filters = plan_.stores_filters ? plan_.stored(step, panel) : filters_[0];
        if (!plan_.stores_filters) plan_.map_filters(step, panel, filters);
        foresee(task, step, panels, panel);
        FilterProduct product{.offsets = offsets_.data(), .depth = channels.count, .accumulate = step > 0};
        // Whole vectors are quicker to store.
        Panel padded = panel;
        padded.columns = panel.width();
        for (int point = 0; point < kPoints; ++point) {
          product.source = sources_.at(point);
          product.filters = filters.at(point);
          product.result = products_[0].at(point) + (panel.first - results.first);
          product.upcoming = upcoming_[point];
          multiply_rows(padded, product, std::span(rows_).first(tiles.count));
        }
      }
    }
    if (!points_to_results(products_[0], plan_.results, tiles, results, plan_.pass)) plan_.finite = false;
  }

 private:
  // What the product of each point fetches: filters that are not in the cache, or else the next task's pixels.
  void foresee(int64_t task, int64_t step, std::span<const Panel> panels, const Panel& panel) {
    upcoming_.fill({});
    const bool is_last = &panel == &panels.back();
    const Panel& next_panel = is_last ? panels[0] : *(&panel + 1);
    const int64_t next_step = is_last ? (step + 1) % plan_.steps() : step;
    const int64_t count = plan_.sources_of(next_step).count * next_panel.width();
    if (!plan_.stores_filters) {
      const Taps taps = plan_.taps_of(next_step, next_panel);
      const int64_t shares = kPoints / (plan_.filter_side * plan_.filter_side), share = count / shares;
      for (int64_t tap = 0; tap < plan_.filter_side * plan_.filter_side; ++tap) {
        if (taps[tap] == nullptr) continue;
        for (int64_t i = 0; i < shares; ++i) upcoming_[tap * shares + i] = {taps[tap] + i * share, share};
      }
    } else if (!plan_.filters_stay) {
      const Points filters = plan_.stored(step, panel);
      for (int point = 1; point < kPoints; ++point) upcoming_[point - 1] = {filters.at(point), filters.point_stride};
      upcoming_.back() = {plan_.stored(next_step, next_panel).data, count};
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
  Scratch source_space_;
  Points sources_;
  PointBuffer products_;
  PointBuffer filters_;
  std::vector<Row> rows_;
  std::vector<int64_t> offsets_;
  std::array<Upcoming, kPoints> upcoming_;
};

bool compute(Plan& plan) {
  if (plan.stores_filters) {
    const std::span<const Panel> panels = plan.pass.filters.panels();
    const auto count = std::ssize(panels);
    plan.stored_filters =
        floats(plan.steps() * (plan.pass.filters.width() * plan.source_block + count * kLanes) * kPoints);
    parallel_for(plan.steps() * count, 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        plan.map_filters(i / count, panels[i % count], plan.stored(i / count, panels[i % count]));
    });
  }
  share_pieces(plan.tasks(), plan.threads, 1, 1, [&] { return Worker(plan); });
  return plan.finite;
}

}  // namespace

bool run(const Pass& pass) {
  const Window& window = pass.window;
  const bool applies = window.groups == 1 && window.height.stride == 1 && window.width.stride == 1 &&
                       pass.rows.step == 1 && pass.columns.step == 1 && pass.plane_stride == 0;
  if (!applies || pass.taps() < 4) return false;
  Plan narrow(pass, kFilterSide), wide(pass, kWideFilterSide);
  Plan& plan = wide.cost() < narrow.cost() ? wide : narrow;
  const double direct = static_cast<double>(pass.pixels() * pass.taps() * window.in_channels) *
                        static_cast<double>(pass.filters.width()) / kLanes;
  return plan.cost() < direct && compute(plan);
}

}  // namespace sampan::cpu::isa::winograd
