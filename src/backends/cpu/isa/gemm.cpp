#include "backends/cpu/isa/gemm.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "backends/cpu/caches.h"
#include "backends/cpu/isa/gemm_tile.h"
#include "backends/cpu/isa/shares.h"
#include "core/allocator.h"
#include "core/thread_pool.h"

namespace sampan::cpu::isa {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
constexpr int64_t kMaxPackedRows = int64_t{170} * kTileRows;
constexpr int64_t kMaxDotColumns = 4;
// Multiply-adds that repay waking one more thread.
constexpr int64_t kWorkPerThread = int64_t{1} << 17;

/// A few megabytes at most.
float* packing_space(int64_t floats) {
  thread_local KeptSpace space;
  return space.floats(floats);
}

Gemm rectangle(Gemm p, int64_t row, int64_t rows, int64_t column, int64_t columns) {
  p.rows = std::min(rows, p.rows - row);
  p.columns = std::min(columns, p.columns - column);
  p.a = p.a.from(row, 0);
  p.b = p.b.from(0, column);
  p.c += row * p.c_stride + column;
  if (p.bias != nullptr) p.bias += column;
  return p;
}

/// The terms from `first` on, to be added to those before them.
Gemm layer(Gemm p, int64_t first, int64_t depth) {
  p.depth = std::min(depth, p.depth - first);
  p.a = p.a.from(0, first);
  p.b = p.b.from(first, 0);
  if (first > 0) {
    p.bias = nullptr;
    p.accumulate = true;
  }
  return p;
}

void multiply(const Gemm& p, Panels b) {
  multiply_block({p.rows, p.columns, p.depth, p.a, b, p.c, p.c_stride, p.bias, p.accumulate, p.terms});
}

/// Strides of axes of size one mean nothing, and a single column of a transposed a is better seen as a row.
Gemm normalized(Gemm p) {
  if (p.columns == 1 && p.rows > 1 && p.a.row_stride == 1 && p.c_stride == 1 && p.bias == nullptr) {
    p = {1, p.rows, p.depth, p.b.transposed(), p.a.transposed(), p.c, p.rows, nullptr, p.accumulate, p.terms};
  }
  if (p.depth == 1) p.a.column_stride = 1;
  if (p.columns == 1) p.b.column_stride = 1;
  return p;
}

template <int kCount>
SAMPAN_INLINE void dot_rows(MatrixView many, const float* one, int64_t depth, float* results) {
  Vec sums[kCount] = {};
  int64_t k = 0;
  for (; k + kLanes <= depth; k += kLanes) {
    const Vec shared = load(one + k);
    for (int i = 0; i < kCount; ++i) sums[i] = fma(load(many.data + i * many.row_stride + k), shared, sums[i]);
  }
  if (k < depth) {
    const Vec shared = load_partial(one + k, depth - k);
    for (int i = 0; i < kCount; ++i) {
      sums[i] = fma(load_partial(many.data + i * many.row_stride + k, depth - k), shared, sums[i]);
    }
  }
  for (int i = 0; i < kCount; ++i) results[i] = horizontal_sum(sums[i]);
}

/// Calls write(i, j, dot product of row i of `many` and row j of `few`). The rows of `many` are contiguous.
template <typename Write>
void dot_products(MatrixView many, int64_t many_count, MatrixView few, int64_t few_count, int64_t depth, Write write) {
  constexpr int kGroup = 8;
  const int64_t stride = round_up(depth, kLanes);
  float* const packed = packing_space(few_count * stride);
  pack_rows(few, few_count, depth, packed, stride);
  for (int64_t i = 0; i < many_count;) {
    const int count = many_count - i >= kGroup ? kGroup : 1;
    for (int64_t j = 0; j < few_count; ++j) {
      float results[kGroup];
      if (count == kGroup) {
        dot_rows<kGroup>(many.from(i, 0), packed + j * stride, depth, results);
      } else {
        dot_rows<1>(many.from(i, 0), packed + j * stride, depth, results);
      }
      for (int n = 0; n < count; ++n) write(i + n, j, results[n]);
    }
    i += count;
  }
}

/// For a result too narrow to fill a vector, or too flat to repay transposing b.
bool multiply_by_dots(const Gemm& whole) {
  constexpr int64_t kDotDepth = 4096;
  const bool narrow = whole.columns <= kMaxDotColumns && whole.a.column_stride == 1;
  const bool flat = whole.rows <= kMaxDotColumns && whole.b.row_stride == 1;
  if (whole.terms != Terms::kFloats || whole.depth < int64_t{2} * kLanes || !(narrow || flat)) return false;
  for (int64_t k = 0; k < whole.depth; k += kDotDepth) {
    const Gemm p = layer(whole, k, kDotDepth);
    const auto write = [&p](int64_t row, int64_t column, float sum) {
      float& c = p.c[row * p.c_stride + column];
      c = sum + (p.bias != nullptr ? p.bias[column] : 0.0f) + (p.accumulate ? c : 0.0f);
    };
    if (narrow) {
      dot_products(p.a, p.rows, p.b.transposed(), p.columns, p.depth, write);
    } else {
      dot_products(p.b.transposed(), p.columns, p.a, p.rows, p.depth,
                   [&write](int64_t column, int64_t row, float sum) { write(row, column, sum); });
    }
  }
  return true;
}

/// Packing does not pay when few rows use each element of b, or when a layer of a and b is compact as it is.
bool is_better_unpacked(const Gemm& p) {
  if (p.b.column_stride != 1 || p.columns < kLanes) return false;
  const bool compact_a = p.a.column_stride == 1 ? p.depth <= 128 : std::abs(p.a.column_stride) <= 160;
  return p.rows <= kTileRows || (compact_a && std::abs(p.b.row_stride) <= 64 && p.columns <= 64);
}

/// Thin layers read a wide b in nearly its own order.
void multiply_unpacked(const Gemm& p) {
  const int64_t depth = p.columns <= 256 ? 64 : 8;
  for (int64_t k = 0; k < p.depth; k += depth) {
    const Gemm part = layer(p, k, depth);
    multiply(part, {.data = part.b.data, .row_stride = part.b.row_stride});
  }
}

/// A block of b stays in the level 2 cache while a few rows of a stay in level 1. Row-major a is read in place.
struct Blocking {
  explicit Blocking(const Gemm& p)
      : packs_a(p.a.column_stride != 1 && p.columns > kTileCols),
        rows(packs_a ? even_piece(p.rows, kMaxPackedRows, kTileRows) : p.rows),
        depth(even_piece(p.depth, p.a.column_stride == 1 ? 512 : 256, 1)),
        columns(even_piece(p.columns, std::clamp<int64_t>(cache_sizes().l2 / 2 / kFloatBytes / depth, kTileCols, 1024),
                           kTileCols)) {}

  bool packs_a;
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

void multiply_packed(const Gemm& p) {
  const auto [packs_a, rows, depth, columns] = Blocking(p);
  const int64_t a_stride = spread_stride(depth);
  float* const packed_b = packing_space(depth * columns + (packs_a ? rows * a_stride : 0));
  float* const packed_a = packed_b + depth * columns;
  for (int64_t row = 0; row < p.rows; row += rows) {
    for (int64_t k = 0; k < p.depth; k += depth) {
      Gemm band = layer(rectangle(p, row, rows, 0, p.columns), k, depth);
      if (packs_a) {
        pack_rows(band.a, band.rows, band.depth, packed_a, a_stride);
        band.a = {.data = packed_a, .row_stride = a_stride};
      }
      for (int64_t column = 0; column < p.columns; column += columns) {
        const Gemm part = rectangle(band, 0, rows, column, columns);
        multiply(part, pack_panels(part.b, part.depth, part.columns, packed_b));
      }
    }
  }
}

struct Grid {
  int64_t rows;
  int64_t columns;
};

/// The rectangle that cuts the result into `tasks` parts or fewer at the least cost for each, packing included.
Grid cheapest_grid(const Gemm& p, int64_t tasks) {
  constexpr int64_t kPackingCost = 8;  // Of one element, in multiply-adds.
  Grid best{p.rows, p.columns};
  int64_t least = std::numeric_limits<int64_t>::max();
  for (int64_t down = tasks; down >= 1; --down) {
    const int64_t rows = ceil_div(p.rows, down);
    const int64_t columns = std::min(p.columns, round_up(ceil_div(p.columns, tasks / down), kTileCols));
    const int64_t cost = rows * columns + kPackingCost * (columns + (p.a.column_stride == 1 ? rows / 2 : rows));
    if (cost < least) {
      least = cost;
      best = {rows, columns};
    }
  }
  return best;
}

void split_result(const Gemm& p, int64_t threads) {
  Grid grid = cheapest_grid(p, threads);
  // A task for each block of b costs no more packing, and evens out cores of unequal speed.
  if (const Blocking blocks(rectangle(p, 0, grid.rows, 0, grid.columns)); !blocks.packs_a && grid.rows >= 256) {
    grid.columns = blocks.columns;
  }
  const int64_t across = ceil_div(p.columns, grid.columns);
  parallel_tasks(ceil_div(p.rows, grid.rows) * across, [&](int64_t task) {
    gemm_serial(rectangle(p, task / across * grid.rows, grid.rows, task % across * grid.columns, grid.columns));
  });
}

void split_depth(const Gemm& p, int64_t threads) {
  const int64_t depth = ceil_div(p.depth, threads);
  const int64_t parts = ceil_div(p.depth, depth);
  const int64_t part_floats = round_up(p.rows * p.columns, kCacheLineFloats);
  Scratch scratch((parts - 1) * part_floats * kFloatBytes);
  const auto sums_of = [&](int64_t part) { return scratch.as<float>() + (part - 1) * part_floats; };
  parallel_for(parts, 1, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      Gemm terms = layer(p, part * depth, depth);
      if (part > 0) {
        terms.c = sums_of(part);
        terms.c_stride = p.columns;
        terms.accumulate = false;
      }
      gemm_serial(terms);
    }
  });
  for (int64_t part = 1; part < parts; ++part) {
    for (int64_t row = 0; row < p.rows; ++row) {
      const float* from = sums_of(part) + row * p.columns;
      float* to = p.c + row * p.c_stride;
      for (int64_t column = 0; column < p.columns; ++column) to[column] += from[column];
    }
  }
}

}  // namespace

void gemm_serial(const Gemm& problem) {
  if (problem.rows == 0 || problem.columns == 0) return;
  const Gemm p = normalized(problem);
  if (p.depth == 0) {
    multiply(p, {.row_stride = 0, .panel_stride = 0});
  } else if (is_better_unpacked(p)) {
    const int64_t whole = p.columns / kLanes * kLanes;
    multiply_unpacked(rectangle(p, 0, p.rows, 0, whole));
    if (whole < p.columns) multiply_packed(rectangle(p, 0, p.rows, whole, kLanes));
  } else if (!multiply_by_dots(p)) {
    multiply_packed(p);
  }
}

void gemm(const Gemm& problem) {
  const Gemm p = normalized(problem);
  // A thin product is bound by memory, and takes as long as one that is a few times thicker.
  const auto padded = [](int64_t size) { return static_cast<double>(std::max<int64_t>(size, 8)); };
  const double shares = padded(p.rows) * padded(p.columns) * padded(p.depth) / kWorkPerThread;
  const auto threads = static_cast<int64_t>(std::min<double>(thread_count(), shares));
  if (threads <= 1 || p.rows == 0 || p.columns == 0 || p.depth == 0) {
    gemm_serial(p);
  } else if (p.depth >= 2 * threads * std::max(p.rows, p.columns) && p.rows * p.columns <= int64_t{1} << 16) {
    split_depth(p, threads);
  } else {
    split_result(p, threads);
  }
}

}  // namespace sampan::cpu::isa
