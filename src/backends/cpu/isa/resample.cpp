// Kernels that move pixels to an image of another size.
#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/isa/convolution_weights.h"
#include "backends/cpu/isa/image.h"
#include "backends/cpu/isa/lanes.h"

namespace sampan::cpu::isa {
namespace {

constexpr int64_t kGrain = 1 << 14;
constexpr int64_t kStretchFloats = 1024;

// Some pixels of one row of the result, which stay in the level 1 cache while the parts take turns on them.
struct Stretch {
  int64_t image;
  int64_t y;
  Range columns;
  float* to;
};

template <bool kGated, bool kAdds>
void merge_part(const MergeGeometry& geometry, const MergePart& part, const Stretch& stretch) {
  const int64_t channels = part.channels, repeats = part.width_repeats, stride = geometry.channels;
  const int64_t row = (stretch.image * geometry.height + stretch.y) / part.height_repeats;
  const float* from = part.image + (row * geometry.width + stretch.columns.first) / repeats * channels;
  const float* const gate = kGated ? part.gate + stretch.image * channels : nullptr;
  float* to = stretch.to + part.first_channel;
  // The hardware does not follow parts that take turns.
  constexpr int64_t kAhead = 2 * kStretchFloats;
  for (int64_t left = stretch.columns.count, done = stretch.columns.first % repeats; left > 0; --left, to += stride) {
    for_each_lanes(channels, [&](int64_t at, auto lanes) {
      __builtin_prefetch(from + at + kAhead);
      if constexpr (!kAdds) __builtin_prefetch(to + at + kAhead);
      Vec value = lanes.read(from + at);
      if constexpr (kGated) value *= lanes.read(gate + at);
      if constexpr (kAdds) value += lanes.read(to + at);
      lanes.write(to + at, value);
    });
    if (++done < repeats) continue;
    done = 0;
    from += channels;
  }
}

template <int kTaps>
void resample_row(const ResampleAxis& axis, int64_t channels, const float* from, float* to) {
  const ResampleTap* taps = axis.taps;
  for (int64_t x = 0; x < axis.output; ++x, taps += kTaps, to += channels) {
    if (channels == 1) {
      float sum = from[taps[0].position] * taps[0].weight;
      for (int i = 1; i < kTaps; ++i) sum += from[taps[i].position] * taps[i].weight;
      *to = sum;
      continue;
    }
    std::array<ResampleTap, kTaps> held;
    std::copy_n(taps, kTaps, held.begin());
    for_each_lanes(channels, [&](int64_t at, auto lanes) {
      Vec sum = lanes.read(from + held[0].position * channels + at) * held[0].weight;
      for (int i = 1; i < kTaps; ++i) sum += lanes.read(from + held[i].position * channels + at) * held[i].weight;
      lanes.write(to + at, sum);
    });
  }
}

// The rows under an output's taps are neighbours, so each has a slot of its own in a ring of resampled rows.
template <int kTaps>
void resample_rows(const ResampleGeometry& geometry, const float* x, float* y, int64_t begin, int64_t end) {
  const auto& [batch, channels, height, width, taps] = geometry;
  const int64_t size = width.output * channels, slot_size = spread_stride(size);
  const Scratch ring = floats(kTaps * slot_size);
  std::array<int64_t, kTaps> held;
  held.fill(-1);
  for (int64_t output = begin; output < end; ++output) {
    std::array<const float*, kTaps> rows;
    std::array<float, kTaps> weights;
    for (int i = 0; i < kTaps; ++i) {
      const ResampleTap tap = height.taps[output % height.output * kTaps + i];
      const int64_t row = output / height.output * height.input + tap.position;
      float* const slot = ring.as<float>() + row % kTaps * slot_size;
      if (std::exchange(held[row % kTaps], row) != row) {
        resample_row<kTaps>(width, channels, x + row * width.input * channels, slot);
      }
      rows[i] = slot;
      weights[i] = tap.weight;
    }
    for_each_lanes(size, [rows, weights, to = y + output * size](int64_t at, auto lanes) {
      Vec sum = lanes.read(rows[0] + at) * weights[0];
      for (int i = 1; i < kTaps; ++i) sum += lanes.read(rows[i] + at) * weights[i];
      lanes.write(to + at, sum);
    });
  }
}

}  // namespace

void merge_images(const MergeGeometry& geometry, float* y) {
  const int64_t piece = ceil_div(kStretchFloats, geometry.channels), size = geometry.width * geometry.channels;
  parallel_for(geometry.batch * geometry.height, ceil_div(kGrain, size), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t x = 0; x < geometry.width; x += piece) {
        const Stretch stretch{row / geometry.height,
                              row % geometry.height,
                              {x, std::min(piece, geometry.width - x)},
                              y + row * size + x * geometry.channels};
        for (const MergePart& part : geometry.parts) {
          const auto gated = part.adds ? merge_part<true, true> : merge_part<true, false>;
          const auto plain = part.adds ? merge_part<false, true> : merge_part<false, false>;
          (part.gate != nullptr ? gated : plain)(geometry, part, stretch);
        }
      }
    }
  });
}

void resample(const ResampleGeometry& geometry, const float* x, float* y) {
  const auto run = geometry.taps == 1 ? resample_rows<1> : geometry.taps == 2 ? resample_rows<2> : resample_rows<4>;
  parallel_for(geometry.batch * geometry.height.output, ceil_div(kGrain, geometry.width.output * geometry.channels),
               [&](int64_t begin, int64_t end) { run(geometry, x, y, begin, end); });
}

}  // namespace sampan::cpu::isa
