#pragma once

#include <cstdint>

namespace sampan::cpu {

// Philox4x32-10 with the seed as its key, and with the draw and a block's number as its counter. A group of 64 words
// is made of 16 blocks: the first two words of each, then the last two. That holds for every vector width.
struct PhiloxStream {
  static constexpr int64_t kGroup = 64;
  uint64_t seed = 0;
  uint64_t draw = 0;
};

// Each makes the elements [first, first + count) of the stream, from one word each. `first` is a multiple of a group,
// and so is `count`, except for dropout.
struct RandomKernels {
  void (*words)(PhiloxStream, int64_t first, int64_t count, uint32_t* out);
  // From `low`, over twice `half_width`, and at most `top`.
  void (*uniform)(PhiloxStream, int64_t first, int64_t count, float low, float half_width, float top, float* out);
  void (*normal)(PhiloxStream, int64_t first, int64_t count, float mean, float deviation, float* out);
  // Keeps the elements for which `uniform` on [0, 1) would give at least `probability`.
  void (*dropout)(PhiloxStream, int64_t first, int64_t count, float probability, float scale, const float* x, float* y);
};

namespace isa {
extern const RandomKernels kRandomKernels;
}

}  // namespace sampan::cpu
