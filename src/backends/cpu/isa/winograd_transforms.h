// Winograd's F(4x4, 3x3): a 6x6 tile of the source and a 3x3 filter are each mapped to 36 points, multiplied point by
// point, and mapped back to 4x4 results. That is 36 products in place of 144.
//
// The polynomials are evaluated at 0, +-2/3, +-3/2 and infinity, which errs several times less than the usual 0, +-1
// and +-2 for the same number of operations. The weight gradient uses the transposes of two of the three maps.
// F(2x2, 5x5) has the same points, and takes 36 products in place of 100.
#pragma once

#include <array>

#include "backends/cpu/isa/vector.h"

namespace sampan::cpu::isa::winograd {

inline constexpr int kResultSide = 4;
inline constexpr int kSourceSide = 6;
inline constexpr int kFilterSide = 3;
inline constexpr int kPoints = kSourceSide * kSourceSide;
inline constexpr int kTaps = kFilterSide * kFilterSide;

inline constexpr double kA = 2.0 / 3.0;
inline constexpr double kB = 1.5;
// The Lagrange weights of the points +-kA and +-kB. That of 0 is 1, as kA * kB is.
inline constexpr double kWeightA = 1 / (2 * kA * kA * (kA * kA - kB * kB));
inline constexpr double kWeightB = 1 / (2 * kB * kB * (kB * kB - kA * kA));

template <size_t kSize>
using Line = std::array<Vec, kSize>;

SAMPAN_INLINE Vec times(double factor, Vec x) { return static_cast<float>(factor) * x; }
SAMPAN_INLINE Vec plus(Vec base, double factor, Vec x) { return fma(broadcast(static_cast<float>(factor)), x, base); }
SAMPAN_INLINE Vec minus(Vec base, double factor, Vec x) { return fma(-broadcast(static_cast<float>(factor)), x, base); }

SAMPAN_INLINE Line<6> source_to_points(const Line<6>& d) {
  const Vec even_a = minus(d[4], kB * kB, d[2]);
  const Vec odd_a = minus(d[3], kB * kB, d[1]);
  const Vec even_b = minus(d[4], kA * kA, d[2]);
  const Vec odd_b = minus(d[3], kA * kA, d[1]);
  return {minus(d[0] + d[4], kA * kA + kB * kB, d[2]),
          plus(even_a, kA, odd_a),
          minus(even_a, kA, odd_a),
          plus(even_b, kB, odd_b),
          minus(even_b, kB, odd_b),
          minus(d[1] + d[5], kA * kA + kB * kB, d[3])};
}

SAMPAN_INLINE Line<6> filter_to_points(const Line<3>& g) {
  const Vec even_a = plus(times(kWeightA, g[0]), kWeightA * kA * kA, g[2]);
  const Vec even_b = plus(times(kWeightB, g[0]), kWeightB * kB * kB, g[2]);
  return {g[0],
          plus(even_a, kWeightA * kA, g[1]),
          minus(even_a, kWeightA * kA, g[1]),
          plus(even_b, kWeightB * kB, g[1]),
          minus(even_b, kWeightB * kB, g[1]),
          g[2]};
}

SAMPAN_INLINE Line<6> wide_filter_to_points(const Line<5>& g) {
  const Vec even_a = times(kWeightA, plus(g[0], kA * kA, plus(g[2], kA * kA, g[4])));
  const Vec even_b = times(kWeightB, plus(g[0], kB * kB, plus(g[2], kB * kB, g[4])));
  const Vec odd_a = plus(g[1], kA * kA, g[3]);
  const Vec odd_b = plus(g[1], kB * kB, g[3]);
  return {g[0],
          plus(even_a, kWeightA * kA, odd_a),
          minus(even_a, kWeightA * kA, odd_a),
          plus(even_b, kWeightB * kB, odd_b),
          minus(even_b, kWeightB * kB, odd_b),
          g[4]};
}

SAMPAN_INLINE Line<2> points_to_narrow_result(const Line<6>& m) {
  return {m[0] + (m[1] + m[2]) + (m[3] + m[4]), plus(plus(m[5], kA, m[1] - m[2]), kB, m[3] - m[4])};
}

SAMPAN_INLINE Line<3> points_to_filter(const Line<6>& u) {
  const Vec sum_a = u[1] + u[2];
  const Vec sum_b = u[3] + u[4];
  return {plus(plus(u[0], kWeightA, sum_a), kWeightB, sum_b),
          plus(times(kWeightA * kA, u[1] - u[2]), kWeightB * kB, u[3] - u[4]),
          plus(plus(u[5], kWeightA * kA * kA, sum_a), kWeightB * kB * kB, sum_b)};
}

SAMPAN_INLINE Line<4> points_to_result(const Line<6>& m) {
  const Vec sum_a = m[1] + m[2];
  const Vec sum_b = m[3] + m[4];
  const Vec difference_a = m[1] - m[2];
  const Vec difference_b = m[3] - m[4];
  return {m[0] + sum_a + sum_b, plus(times(kA, difference_a), kB, difference_b),
          plus(times(kA * kA, sum_a), kB * kB, sum_b),
          plus(plus(m[5], kA * kA * kA, difference_a), kB * kB * kB, difference_b)};
}

SAMPAN_INLINE Line<6> result_to_points(const Line<4>& y) {
  const Vec even_a = plus(y[0], kA * kA, y[2]);
  const Vec odd_a = plus(y[1], kA * kA, y[3]);
  const Vec even_b = plus(y[0], kB * kB, y[2]);
  const Vec odd_b = plus(y[1], kB * kB, y[3]);
  return {y[0], plus(even_a, kA, odd_a), minus(even_a, kA, odd_a), plus(even_b, kB, odd_b), minus(even_b, kB, odd_b),
          y[3]};
}

// Applies a map to the columns and then the rows of a square, whose values `read` and `write` number row by row.
template <size_t kFrom, size_t kTo, Line<kTo> (*kMap)(const Line<kFrom>&), class Read, class Write>
SAMPAN_INLINE void map_square(Read read, Write write) {
  std::array<Line<kFrom>, kTo> half;
#pragma GCC unroll 6
  for (size_t column = 0; column < kFrom; ++column) {
    Line<kFrom> line;
#pragma GCC unroll 6
    for (size_t row = 0; row < kFrom; ++row) line[row] = read(static_cast<int>(row * kFrom + column));
    const Line<kTo> mapped = kMap(line);
#pragma GCC unroll 6
    for (size_t row = 0; row < kTo; ++row) half[row][column] = mapped[row];
  }
#pragma GCC unroll 6
  for (size_t row = 0; row < kTo; ++row) {
    const Line<kTo> mapped = kMap(half[row]);
#pragma GCC unroll 6
    for (size_t column = 0; column < kTo; ++column) write(static_cast<int>(row * kTo + column), mapped[column]);
  }
}

}  // namespace sampan::cpu::isa::winograd
