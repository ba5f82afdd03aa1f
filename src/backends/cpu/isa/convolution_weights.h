// Weights and their gradients are stored with the taps innermost, while kernels want one vector of channels per tap.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/isa/gemm_tile.h"
#include "backends/cpu/isa/vector.h"
#include "backends/cpu/isa/window.h"
#include "core/allocator.h"
#include "core/thread_pool.h"

namespace sampan::cpu::isa {

struct Range {
  int64_t first;
  int64_t count;

  int64_t end() const { return first + count; }
};

// The `index`th piece of [0, total).
inline Range piece_of(int64_t total, int64_t piece, int64_t index) {
  return {index * piece, std::min(piece, total - index * piece)};
}

inline Scratch floats(int64_t count) { return Scratch(static_cast<size_t>(count) * sizeof(float)); }

// One group's weights as a map from source channels, which are summed over, to result channels.
struct WeightView {
  const float* data;
  int64_t sources;
  int64_t results;
  int64_t source_stride;
  int64_t result_stride;
};

// Fewer leftover taps than this move one number at a time, which beats a transposition.
inline constexpr int64_t kFewestTransposedTaps = 3;

// Lane i of `to[t]` becomes `from[i * stride + t]`, or zero from `lanes` on. `taps` is at most kLanes.
SAMPAN_INLINE void load_taps(const float* from, int64_t stride, int64_t lanes, int64_t taps, Vec* to) {
  if (taps < kFewestTransposedTaps) {
    for (int64_t tap = 0; tap < kFewestTransposedTaps - 1; ++tap) {
      if (tap == taps) return;
      Vec gathered{};
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) gathered[lane] = lane < lanes ? from[lane * stride + tap] : 0.0F;
      to[tap] = gathered;
    }
    return;
  }
  Vec rows[kLanes];
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes; ++lane) {
    rows[lane] = Vec{};
    if (lane < lanes)
      rows[lane] = taps == kLanes ? load(from + lane * stride) : load_partial(from + lane * stride, taps);
  }
  transpose(rows);
#pragma GCC unroll 16
  for (int tap = 0; tap < kLanes; ++tap) {
    if (tap < taps) to[tap] = rows[tap];
  }
}

// The inverse of `load_taps`.
SAMPAN_INLINE void store_taps(float* to, int64_t stride, int64_t lanes, int64_t taps, const Vec* from) {
  if (taps < kFewestTransposedTaps) {
    for (int64_t tap = 0; tap < kFewestTransposedTaps - 1; ++tap) {
      if (tap == taps) return;
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) {
        if (lane < lanes) to[lane * stride + tap] = from[tap][lane];
      }
    }
    return;
  }
  Vec rows[kLanes];
#pragma GCC unroll 16
  for (int tap = 0; tap < kLanes; ++tap) rows[tap] = tap < taps ? from[tap] : Vec{};
  transpose(rows);
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < lanes && taps == kLanes) store(to + lane * stride, rows[lane]);
    if (lane < lanes && taps != kLanes) store_partial(to + lane * stride, rows[lane], taps);
  }
}

// A weight gradient summed over slices of the pixels, each written by its own tasks. The first goes straight to
// `total`.
class SlicedSum {
 public:
  SlicedSum(float* total, int64_t size, int64_t slices)
      : total_(total), size_(size), slices_(slices), others_(slices > 1 ? floats((slices - 1) * size) : Scratch()) {}

  float* slice(int64_t index) const { return index == 0 ? total_ : others_.as<float>() + (index - 1) * size_; }

  void add_up() const {
    constexpr int64_t kGrain = 16384;
    parallel_for(slices_ > 1 ? size_ : 0, kGrain, [&](int64_t begin, int64_t end) {
      for (int64_t index = 1; index < slices_; ++index) {
        const float* part = slice(index);
        for (int64_t i = begin; i < end; ++i) total_[i] += part[i];
      }
    });
  }

 private:
  float* total_;
  int64_t size_;
  int64_t slices_;
  Scratch others_;
};

}  // namespace sampan::cpu::isa
