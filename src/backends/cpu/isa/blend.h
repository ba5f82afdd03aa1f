#pragma once

#include <cstdint>
#include <span>

namespace sampan::cpu {

template <class T>
struct PixelTap {
  int64_t offset;
  T weight;
};

struct BlendKernels {
  // y[c] is the sum over the taps of x[offset + c] * weight. It runs on the calling thread.
  void (*pixels)(const float* x, std::span<const PixelTap<float>> taps, int64_t channels, float* y);
};

namespace isa {
extern const BlendKernels kBlendKernels;
}

}  // namespace sampan::cpu
