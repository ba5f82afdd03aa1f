// The register tile behind every float32 matrix product, and the packing that feeds it.
#pragma once

#include <cstdint>

#include "backends/cpu/isa/matrix_table.h"
#include "backends/cpu/isa/vector.h"

namespace sampan::cpu::isa {

inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kRegisters / 8;
inline constexpr int kTileCols = kTileVectors * kLanes;
inline constexpr int64_t kCacheLineFloats = 16;

/// sum + a * b, or sum + the two products of the bfloat16 halves of a and b.
template <Terms kTerms>
SAMPAN_INLINE Vec multiply_add(Vec a, Vec b, Vec sum) {
  if constexpr (kTerms == Terms::kFloats) return fma(a, b, sum);
#ifdef SAMPAN_VECTOR_AVX512
  if constexpr (kTerms == Terms::kPairs) {
    // As assembly, so that the compiler may use this extension nowhere else.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
#endif
  const auto high = [](Vec pair) { return from_bits(as_bits(pair) & ~0xffff); };
  const auto low = [](Vec pair) { return __builtin_bit_cast(Vec, __builtin_bit_cast(UintVec, pair) << 16); };
  return fma(low(a), low(b), fma(high(a), high(b), sum));
}

/// kRows by kVectors sums that stay in registers.
template <int kRows, int kVectors, Terms kTerms = Terms::kFloats>
struct RegisterTile {
  Vec sums[kRows][kVectors] = {};

  /// Adds a b, where a's element (row, k) is a_rows[row][k * a_step]. Whole vectors are read from each row of b.
  SAMPAN_INLINE void add_product(const float* const* a_rows, int64_t a_step, const float* b, int64_t b_stride,
                                 int64_t depth) {
    add_product(a_rows, a_step, b, b_stride, depth, [] {});
  }

  template <typename EachTerm>
  SAMPAN_INLINE void add_product(const float* const* a_rows, int64_t a_step, const float* b, int64_t b_stride,
                                 int64_t depth, EachTerm each_term) {
    int64_t at = 0;
#pragma GCC unroll 2
    for (int64_t left = depth; left > 0; --left, at += a_step, b += b_stride) {
      asm("" : "+r"(at));  // Keeps one index for all rows, where the compiler would step a pointer for each.
      each_term();
      Vec right[kVectors];
#pragma GCC unroll 4
      for (int64_t v = 0; v < kVectors; ++v) right[v] = load(b + v * kLanes);
#pragma GCC unroll 16
      for (int row = 0; row < kRows; ++row) {
        const Vec factor = broadcast(a_rows[row][at]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[row][v] = multiply_add<kTerms>(factor, right[v], sums[row][v]);
      }
    }
  }

  /// Writes sums + bias (may be null), plus the old c if `accumulate`. The last vector has `last_lanes` columns.
  SAMPAN_INLINE void write(float* c, int64_t c_stride, int64_t last_lanes, const float* bias, bool accumulate) const {
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
      float* to = c + v * kLanes;
      if (v + 1 < kVectors || last_lanes == kLanes) {
        const Vec shift = bias != nullptr ? load(bias + v * kLanes) : Vec{};
#pragma GCC unroll 6
        for (int row = 0; row < kRows; ++row, to += c_stride) {
          store(to, sums[row][v] + (accumulate ? shift + load(to) : shift));
        }
      } else {
        const Vec shift = bias != nullptr ? load_partial(bias + v * kLanes, last_lanes) : Vec{};
#pragma GCC unroll 6
        for (int row = 0; row < kRows; ++row, to += c_stride) {
          store_partial(to, sums[row][v] + (accumulate ? shift + load_partial(to, last_lanes) : shift), last_lanes);
        }
      }
    }
  }
};

/// A matrix cut into panels of kTileCols columns: element (k, j) is at
/// data[j / kTileCols * panel_stride + k * row_stride + j % kTileCols]. Rows must be readable to a whole vector.
/// The default panel_stride describes a plain row-major matrix.
struct Panels {
  const float* data = nullptr;
  int64_t row_stride = kTileCols;
  int64_t panel_stride = kTileCols;
};

/// A Gemm whose b fits in the level 2 cache.
struct Block {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  MatrixView a;
  Panels b;
  float* c = nullptr;
  int64_t c_stride = 0;
  const float* bias = nullptr;
  bool accumulate = false;
  Terms terms = Terms::kFloats;
};

/// Runs on the calling thread, and neither packs nor allocates. Each kTileRows rows of a meet all of b in turn.
void multiply_block(const Block& block);

constexpr int64_t ceil_div(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
constexpr int64_t round_up(int64_t count, int64_t unit) { return ceil_div(count, unit) * unit; }

/// The size that cuts `count` into the fewest pieces of about `limit` or less, as equal as multiples of `unit` allow.
constexpr int64_t even_piece(int64_t count, int64_t limit, int64_t unit = 1) {
  return round_up(ceil_div(count, ceil_div(count, limit)), unit);
}

/// A row stride for working memory. An odd number of cache lines spreads the rows over all the cache's sets.
constexpr int64_t spread_stride(int64_t columns) {
  return (ceil_div(columns, kCacheLineFloats) | 1) * kCacheLineFloats;
}

/// Copies to row-major order, and fills each row with zeros to a whole vector.
void pack_rows(MatrixView from, int64_t rows, int64_t columns, float* to, int64_t to_stride);

/// `to` has room for depth * round_up(columns, kTileCols) floats.
Panels pack_panels(MatrixView from, int64_t depth, int64_t columns, float* to);

}  // namespace sampan::cpu::isa
