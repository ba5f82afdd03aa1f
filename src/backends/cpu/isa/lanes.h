// Loops over runs of floats, where one body serves both whole vectors and the last, partial one.
#pragma once

#include "backends/cpu/isa/vector.h"

namespace sampan::cpu::isa {

struct AllLanes {
  [[nodiscard]] static Vec read(const float* from) { return load(from); }
  static void write(float* to, Vec x) { store(to, x); }
  [[nodiscard]] static Vec mask(Vec x) { return x; }
  [[nodiscard]] static Vec or_else(Vec x, float /*fill*/) { return x; }
};

struct FirstLanes {
  int64_t count;
  [[nodiscard]] Vec read(const float* from) const { return load_partial(from, count); }
  void write(float* to, Vec x) const { store_partial(to, x, count); }
  [[nodiscard]] Vec mask(Vec x) const { return or_else(x, 0); }
  [[nodiscard]] Vec or_else(Vec x, float fill) const {
    return lane_indices() < static_cast<int32_t>(count) ? x : broadcast(fill);
  }
};

// Keeps GCC from holding every address of a block in a register of its own, and spilling them.
template <typename T>
SAMPAN_INLINE void advance(T& cursor, int64_t distance) {
  cursor += distance;
  asm("" : "+r"(cursor));
}

// Asks for the cache lines of `kVectors` vectors, which need not be readable.
template <int kVectors>
SAMPAN_INLINE void prefetch_vectors(const float* from) {
  constexpr int kCacheLine = 64 / sizeof(float);
#pragma GCC unroll 16
  for (int at = 0; at < kVectors * kLanes; at += kCacheLine) __builtin_prefetch(from + at);
}

// Calls `visit(offset, lanes)` over `count` floats.
template <typename Visit>
SAMPAN_INLINE void for_each_lanes(int64_t count, Visit visit) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) visit(at, AllLanes{});
  if (at < count) visit(at, FirstLanes{count - at});
}

}  // namespace sampan::cpu::isa
