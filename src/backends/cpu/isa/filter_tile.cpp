#include "backends/cpu/isa/filter_tile.h"

#include <algorithm>
#include <array>

#include "backends/cpu/isa/epilogue.h"
#include "backends/cpu/isa/gemm_tile.h"

namespace sampan::cpu::isa {
namespace {

constexpr int rows_of(int vectors) {
  if (kRegisters == 32) return vectors == 4 ? 6 : 8;
  return vectors == 1 ? 8 : 12 / vectors;
}

// `kFold` floats, over and over.
template <int kFold>
SAMPAN_INLINE Vec repeated(const float* from) {
  if constexpr (kFold == 1) {
    return broadcast(*from);
  } else if constexpr (kFold == kLanes) {
    return load(from);
  } else if constexpr (kFold == 2) {
    using Pairs = double __attribute__((vector_size(sizeof(Vec))));
    double pair = 0;
    std::memcpy(&pair, from, sizeof pair);
    return __builtin_bit_cast(Vec, pair - Pairs{});
  } else {
#if defined(SAMPAN_VECTOR_AVX512)
    if constexpr (kFold == 4) return _mm512_maskz_broadcast_f32x4(0xffff, _mm_loadu_ps(from));
    return _mm512_maskz_broadcast_f32x8(0xffff, _mm256_loadu_ps(from));
#elif defined(SAMPAN_VECTOR_AVX2)
    return _mm256_broadcast_ps(reinterpret_cast<const __m128*>(from));
#else
    Vec all;
    for (int lane = 0; lane < kLanes; ++lane) all[lane] = from[lane % kFold];
    return all;
#endif
  }
}

template <int kParity>
constexpr int alternate_lane(int lane) {
  return 2 * lane + kParity;
}

// The sums of neighbouring lanes: those of a, and then those of b.
SAMPAN_INLINE Vec add_neighbours(Vec a, Vec b) {
  return shuffle<alternate_lane<0>>(a, b) + shuffle<alternate_lane<1>>(a, b);
}

template <int kFold>
constexpr int first_of_fold(int lane) {
  return lane % kFold == 0 ? lane / kFold : kLanes;
}

template <int kRows, int kVectors, class Offset>
SAMPAN_INLINE void write(const FilterProduct& product, Vec (&sums)[kRows][kVectors], Offset offset, int64_t lanes) {
  const auto read = [&](const float* from, int row, int v) {
    from += offset(row) + v * kLanes;
    return v + 1 < kVectors ? load(from) : load_partial(from, lanes);
  };
  float* const result = product.result;
  if (product.accumulate) for_each_sum(sums, [&](Vec& x, int row, int v) { x += read(result, row, v); });
  if (product.epilogue != nullptr) {
    finish(*product.epilogue, sums, [&](int row, int v) { return read(product.residual, row, v); });
  }
  if (lanes == kLanes) {
    for_each_sum(sums, [&](Vec& x, int row, int v) { store(result + offset(row) + v * kLanes, x); });
    return;
  }
  for_each_sum(sums, [&](Vec& x, int row, int v) {
    float* to = result + offset(row) + v * kLanes;
    v + 1 < kVectors ? store(to, x) : store_partial(to, x, lanes);
  });
}

// Adding up the folds leaves several rows in each vector, which go out whole if the rows touch.
template <int kRows, int kFold>
SAMPAN_INLINE void write_narrow(const FilterProduct& product, Vec (&sums)[kRows][1], const Row* rows, int64_t columns) {
  constexpr int kWidth = kLanes / kFold;
  constexpr int kLeft = std::max(1, kRows / kFold);
#pragma GCC unroll 4
  for (int fold = 1; fold < kFold; fold *= 2) {
    const int pairs = (kRows / fold + 1) / 2;
#pragma GCC unroll 4
    for (int i = 0; i < pairs; ++i) sums[i][0] = add_neighbours(sums[2 * i][0], sums[2 * i + 1][0]);
  }
  Vec packed[kLeft][1];
  for_each_sum(packed, [&](Vec& x, int i, int) { x = sums[i][0]; });
  const int64_t first = rows[0].result;
  bool touch = columns == kWidth;
#pragma GCC unroll 8
  for (int row = 1; row < kRows; ++row) touch &= rows[row].result == first + int64_t{row} * kWidth;
  if (touch) {
    write(
        product, packed, [first](int64_t i) { return first + i * kLanes; }, std::min(kLanes, kRows * kWidth));
    return;
  }
  float values[(kLeft + 1) * kLanes];
  store(values + int64_t{kLeft} * kLanes, Vec{});
  for_each_sum(packed, [&](Vec& x, int64_t i, int) { store(values + i * kLanes, x); });
  for_each_sum(sums, [&](Vec& x, int64_t row, int) { x = load_partial(values + row * kWidth, columns); });
  write(
      product, sums, [rows](int row) { return rows[row].result; }, columns);
}

// Asks for one line on each step of the depth.
struct Fetcher {
  uintptr_t address;
  uintptr_t step;
};

template <int kRows, int kVectors, int kFold>
[[gnu::flatten]] void multiply_tiles(const FilterProduct& product, const Row* rows, int64_t tiles, int64_t columns,
                                     Fetcher& fetcher) {
  for (; tiles > 0; --tiles, rows += kRows) {
    Vec sums[kRows][kVectors] = {};
    if (product.bias != nullptr) {
      for_each_sum(sums, [&](Vec& x, int, int v) {
        x = shuffle<first_of_fold<kFold>>(load(product.bias + v * kLanes / kFold), Vec{});
      });
    }
    const float* starts[kRows];
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      starts[row] = product.source + rows[row].source;
      asm("" : "+r"(starts[row]));  // Or the compiler adds the source to each offset instead.
    }
    const float* filters = product.filters;
    auto [address, step] = fetcher;
    const int64_t* const end = product.offsets + product.depth;
    for (const int64_t* offset = product.offsets; offset != end; offset += kFold) {
      if constexpr (kVectors > 1) {
        __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
        address += step;
      }
      const int64_t at = *offset;
      Vec right[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v, filters += kLanes) right[v] = load(filters);
      for_each_sum(sums, [&](Vec& x, int row, int v) { x = fma(repeated<kFold>(starts[row] + at), right[v], x); });
    }
    fetcher.address = address;

    const auto row_offset = [rows](int row) { return rows[row].result; };
    if constexpr (kFold == 1) {
      write(product, sums, row_offset, columns - int64_t{kVectors - 1} * kLanes);
    } else if constexpr (kVectors == 1) {
      write_narrow<kRows, kFold>(product, sums, rows, columns);
    } else {
      static_assert(kVectors == 3 && kFold == 2);
      Vec whole[kRows][2];
      for_each_sum(whole, [&](Vec& x, int row, int v) { x = add_neighbours(sums[row][2 * v], sums[row][v + 1]); });
      write(product, whole, row_offset, columns - kLanes);
    }
  }
}

template <int kVectors, int kFold>
void multiply_panel(const FilterProduct& product, std::span<const Row> rows, int64_t columns) {
  constexpr int kRows = rows_of(kVectors);
  // With one vector, fewer rows would only wait for their sums.
  constexpr int kFewRows = kVectors == 1 ? kRows : kRowUnit;
  const auto count = std::ssize(rows);
  int64_t tiles = count / kRows;
  if (kRows == 6 && tiles > 0 && count % kRows > 0 && count % kRows <= 2) --tiles;

  Fetcher fetcher{reinterpret_cast<uintptr_t>(product.filters), 0};
  if (product.upcoming.count > 0 && product.depth > 0) {
    const int64_t steps = ceil_div(count, kRows) * (product.depth / kFold);
    fetcher = {reinterpret_cast<uintptr_t>(product.upcoming.data),
               std::min(ceil_div(product.upcoming.count, steps), kCacheLineFloats) * sizeof(float)};
  }
  if (tiles > 0) multiply_tiles<kRows, kVectors, kFold>(product, rows.data(), tiles, columns, fetcher);
  if (tiles * kRows == count) return;

  // The last row is repeated to fill a tile, which reads all its old results before it writes any.
  std::array<Row, 8> rest;
  const int64_t left = count - tiles * kRows;
  for (int64_t i = 0; i < std::ssize(rest); ++i) rest[i] = rows[tiles * kRows + std::min(i, left - 1)];
  if (const bool fits_one_tile = left <= kRows; fits_one_tile && left > kFewRows) {
    multiply_tiles<kRows, kVectors, kFold>(product, rest.data(), 1, columns, fetcher);
  } else {
    multiply_tiles<kFewRows, kVectors, kFold>(product, rest.data(), ceil_div(left, kFewRows), columns, fetcher);
  }
}

}  // namespace

std::vector<Panel> panels_of(int64_t sources, int64_t results) {
  const int64_t rest = results % kLanes;
  int fold = 1;
  while (rest > 0 && rest * fold * 2 <= kLanes && sources % (int64_t{2} * fold) == 0) fold *= 2;
  int64_t vectors = fold > 1 ? results / kLanes : ceil_div(results, kLanes);
  // A whole vector that would be a panel by itself joins the folded half.
  const bool joins = fold == 2 && vectors % kTileVectors == 1;
  if (joins) --vectors;

  std::vector<Panel> panels;
  int64_t first = 0;
  for (int64_t left = kTileVectors == 4 || vectors == 1 ? ceil_div(vectors, 4) : vectors / 2; left > 0; --left) {
    const int64_t share = ceil_div(vectors, left);
    panels.push_back({first, std::min(share * kLanes, results - first), static_cast<int>(share)});
    first += share * kLanes;
    vectors -= share;
  }
  if (fold > 1) panels.push_back({first, results - first, joins ? 3 : 1, fold});
  return panels;
}

void multiply_rows(const Panel& panel, const FilterProduct& product, std::span<const Row> rows) {
  static constexpr std::array kPlain{multiply_panel<1, 1>, multiply_panel<2, 1>, multiply_panel<3, 1>,
                                     multiply_panel<std::max(3, kTileVectors), 1>};
  static constexpr std::array kNarrow{multiply_panel<1, 2>, multiply_panel<1, 4>,
                                      multiply_panel<1, std::min(8, kLanes)>, multiply_panel<1, kLanes>};
  const auto multiply = panel.fold == 1     ? kPlain[panel.vectors - 1]
                        : panel.vectors > 1 ? multiply_panel<3, 2>
                                            : kNarrow[std::countr_zero(static_cast<unsigned>(panel.fold)) - 1];
  multiply(product, rows, panel.columns);
}

}  // namespace sampan::cpu::isa
