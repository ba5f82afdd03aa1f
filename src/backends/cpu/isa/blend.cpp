#include "backends/cpu/isa/blend.h"

#include "backends/cpu/isa/vector.h"

namespace sampan::cpu::isa {
namespace {

template <int kVectors>
SAMPAN_INLINE void blend_vectors(const float* x, std::span<const PixelTap<float>> taps, float* y) {
  Vec sums[kVectors] = {};
  for (const auto [offset, weight] : taps) {
    for (int64_t i = 0; i < kVectors; ++i) sums[i] += load(x + offset + i * kLanes) * weight;
  }
  for (int64_t i = 0; i < kVectors; ++i) store(y + i * kLanes, sums[i]);
}

void blend_pixels(const float* x, std::span<const PixelTap<float>> taps, int64_t channels, float* y) {
  constexpr int kVectors = 8;
  constexpr int64_t kBlock = int64_t{kVectors} * kLanes;
  int64_t channel = 0;
  for (; channel + kBlock <= channels; channel += kBlock) blend_vectors<kVectors>(x + channel, taps, y + channel);
  for (; channel + kLanes <= channels; channel += kLanes) blend_vectors<1>(x + channel, taps, y + channel);
  if (channel == channels) return;
  Vec sum{};
  for (const auto [offset, weight] : taps) sum += load_partial(x + offset + channel, channels - channel) * weight;
  store_partial(y + channel, sum, channels - channel);
}

}  // namespace

const BlendKernels kBlendKernels{.pixels = blend_pixels};

}  // namespace sampan::cpu::isa
