// Walks along one axis, a vector at a time. A body is called as body(offset, lanes), and reads and writes through
// `lanes`, which knows whether the vector is whole. Reductions give each lane the result for the line it is on.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/isa/lanes.h"
#include "backends/cpu/isa/vector_math.h"

namespace sampan::cpu::isa {

/// One contiguous line.
struct RowLine {
  int64_t size;

  template <typename Body>
  SAMPAN_INLINE void walk(int64_t at, int64_t end, Body body) const {
    for (; at + kLanes <= end; at += kLanes) body(at, AllLanes{});
    if (at < end) body(at, FirstLanes{end - at});
  }
  SAMPAN_INLINE static Vec total(Vec x) { return broadcast(horizontal_sum(x)); }
  SAMPAN_INLINE static Vec highest(Vec x) { return broadcast(horizontal_max(x)); }
};

/// A line in each lane, with elements `stride` apart.
template <typename Lanes>
struct ColumnLines {
  int64_t size;
  int64_t stride;
  Lanes lanes;

  template <typename Body>
  SAMPAN_INLINE void walk(int64_t at, int64_t end, Body body) const {
    for (; at < end; ++at) body(at * stride, lanes);
  }
  SAMPAN_INLINE static Vec total(Vec x) { return x; }
  SAMPAN_INLINE static Vec highest(Vec x) { return x; }
};

template <typename Line, typename Body>
SAMPAN_INLINE void for_each_along(const Line& line, Body body) {
  line.walk(0, line.size, body);
}

template <typename Line, typename Term>
SAMPAN_INLINE Vec sum_along(const Line& line, Term term) {
  // Summing in runs keeps the rounding error of a long line small.
  constexpr int64_t kRun = 2048;
  Vec sum{};
  for (int64_t first = 0; first < line.size; first += kRun) {
    Vec run{};
    line.walk(first, std::min(line.size, first + kRun),
              [&](int64_t at, auto lanes) { run += lanes.or_else(term(at, lanes), 0.0f); });
    sum += run;
  }
  return Line::total(sum);
}

/// Passes over NaN.
template <typename Line>
SAMPAN_INLINE Vec max_along(const Line& line, const float* x) {
  Vec most = broadcast(-kInfinity);
  for_each_along(line,
                 [&](int64_t at, auto lanes) { most = max(lanes.or_else(lanes.read(x + at), -kInfinity), most); });
  return Line::highest(most);
}

/// How many lines of this size repay a thread.
inline int64_t line_grain(int64_t size) { return std::max<int64_t>(1, 8192 / size); }

}  // namespace sampan::cpu::isa
