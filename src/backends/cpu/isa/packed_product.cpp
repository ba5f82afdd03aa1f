#include "backends/cpu/isa/packed_product.h"

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/caches.h"
#include "backends/cpu/isa/epilogue.h"
#include "backends/cpu/isa/gemm_tile.h"
#include "backends/cpu/isa/lanes.h"
#include "core/thread_pool.h"

namespace sampan::cpu::isa {
namespace {

constexpr int64_t kDeepestSlab = 640;

constexpr int tile_rows(int vectors) { return vectors == kTileVectors ? kTileRows : 8; }

/// A product with one panel of one slab.
struct Pass {
  Product product;
  int64_t depth;
  const float* panel;
  int64_t last_lanes;
  /// Null to go on from the sums in y.
  const float* bias;
  Epilogue epilogue;
  /// The next panel may be as far away as memory. Each term of each tile fetches `ahead_step` more bytes of it.
  const char* ahead;
  int64_t ahead_step;
};

/// Computes tiles from `row` on while they fit, and returns the first row that is left.
template <int kRows, int kVectors>
[[gnu::noinline]] int64_t multiply_tiles(const Pass& pass, int64_t row) {
  const Product& p = pass.product;
  const char* ahead = pass.ahead;
  // A shallow tile ends too soon to fetch its own results. The last lanes count, as the panel before touched the first.
  const int64_t y_lead = pass.depth < 64 ? kRows : 0;
  for (; row + kRows <= p.rows; row += kRows) {
    const int64_t stride = p.y_stride;
    float* const y = p.y + row * stride;
    const float* a_rows[kRows];
    for (int i = 0; i < kRows; ++i) {
      a_rows[i] = p.a + (row + i) * p.a_stride;
      prefetch_vectors<kVectors>(y + (y_lead + i) * stride + kLanes - 1);
    }
    RegisterTile<kRows, kVectors> tile;
    if (pass.bias != nullptr) [[likely]] {
      for_each_sum(tile.sums, [&](Vec& sum, int, int v) { sum = load(pass.bias + v * kLanes); });
    } else {
      for_each_sum(tile.sums,
                   [&](Vec& sum, int i, int v) { sum = load_of_tile<kVectors>(y + i * stride, v, pass.last_lanes); });
    }
    tile.add_product(a_rows, 1, pass.panel, kVectors * kLanes, pass.depth, [&, step = pass.ahead_step] {
      __builtin_prefetch(ahead, 0, 2);
      ahead += step;
    });
    finish_and_store(pass.epilogue, tile.sums, p.residual != nullptr ? p.residual + row * stride : nullptr, y, stride,
                     pass.last_lanes);
  }
  return row;
}

template <int kVectors>
void run_pass(Pass& pass) {
  constexpr int kRows = tile_rows(kVectors);
  const int64_t rows = pass.product.rows;
  pass.ahead_step = std::min<int64_t>(64, ceil_div(kTileCols * sizeof(float), ceil_div(rows, kRows)));
  // Two tiles of 4 rows beat a whole one and a sliver, which has too few sums to hide their latency.
  const int64_t rest = rows % kRows;
  const bool evens = rows > kRows && kRows == 6 && (rest == 2 || rest == 3);
  pass.product.rows -= evens ? kRows : 0;
  int64_t row = multiply_tiles<kRows, kVectors>(pass, 0);
  pass.product.rows = rows;
  pass.ahead += row / kRows * pass.depth * pass.ahead_step;
  if (rows - row >= 4) row = multiply_tiles<4, kVectors>(pass, row);
  if (rows - row >= 2) row = multiply_tiles<2, kVectors>(pass, row);
  if (rows - row >= 1) multiply_tiles<1, kVectors>(pass, row);
}

template <int... kIndex>
constexpr auto pass_kernels(std::integer_sequence<int, kIndex...> /*widths*/) {
  return std::array{&run_pass<kIndex + 1>...};
}

}  // namespace

PackedMatrix::PackedMatrix(MatrixView from, int64_t depth, int64_t columns, const float* bias, const Epilogue& epilogue)
    : depth_(depth),
      columns_(columns),
      panels_(ceil_div(columns, kTileCols)),
      slab_(even_piece(depth, kDeepestSlab, kLanes)),
      epilogue_(epilogue),
      data_((depth + 1) * round_up(columns, kLanes) * sizeof(float)) {
  float* const data = data_.as<float>();
  std::fill_n(data, round_up(columns, kLanes), 0.0f);
  if (bias != nullptr) std::copy_n(bias, columns, data);
  constexpr int64_t kGrain = 1 << 13;
  parallel_for(ceil_div(depth, slab_) * panels_, ceil_div(kGrain, slab_ * kTileCols), [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      const int64_t term = part / panels_ * slab_, panel = part % panels_;
      const int64_t column = first_column(panel), width = first_column(panel + 1) - column;
      pack_rows(from.from(term, column), std::min(slab_, depth - term), std::min(width, columns - column),
                data + offset_of(term, panel), width);
    }
  });
}

int64_t PackedMatrix::first_column(int64_t panel) const {
  return ceil_div(columns_, kLanes) * panel / panels_ * kLanes;
}

int64_t PackedMatrix::offset_of(int64_t first_term, int64_t panel) const {
  return (first_term + 1) * round_up(columns_, kLanes) + first_column(panel) * std::min(slab_, depth_ - first_term);
}

int64_t PackedMatrix::cached_rows() const {
  const int64_t rows = cache_sizes().l2 / 4 / static_cast<int64_t>(sizeof(float)) / slab_;
  return std::clamp<int64_t>(round_up(rows, kRowUnit), 2 * kRowUnit, 16 * kRowUnit);
}

void PackedMatrix::multiply(const Product& product, int64_t begin, int64_t end) const {
  static constexpr auto kKernels = pass_kernels(std::make_integer_sequence<int, kTileVectors>{});
  const float* const data = data_.as<float>();
  for (int64_t term = 0; term < depth_; term += slab_) {
    const bool is_last = term + slab_ >= depth_;
    for (int64_t panel = begin; panel < end; ++panel) {
      const int64_t column = first_column(panel), width = first_column(panel + 1) - column;
      // After the last panel comes the first again, for the next rows.
      const int64_t next = panel + 1 < end ? offset_of(term, panel + 1) : offset_of(is_last ? 0 : term + slab_, begin);
      Pass pass{.product = product,
                .depth = std::min(slab_, depth_ - term),
                .panel = data + offset_of(term, panel),
                .last_lanes = std::min<int64_t>(kLanes, columns_ - (column + width - kLanes)),
                .bias = term == 0 ? data + column : nullptr,
                .epilogue = is_last ? epilogue_ : Epilogue{},
                .ahead = reinterpret_cast<const char*>(data + next)};
      pass.product.a += term;
      pass.product.y += column;
      if (product.residual != nullptr) pass.product.residual += column;
      kKernels[width / kLanes - 1](pass);
    }
  }
}

}  // namespace sampan::cpu::isa
