// The passes of batch normalization: sums per channel, and an affine map per channel.
//
// Note [Moments in one pass]
// A block of values is summed in float as distances from its own first value, so that the squares cancel by no more
// than the block's length, however large the mean is. Blocks are merged in double.
#include <algorithm>
#include <vector>

#include "backends/cpu/isa/image.h"
#include "backends/cpu/isa/lanes.h"
#include "core/allocator.h"
#include "core/thread_pool.h"

namespace sampan::cpu::isa {
namespace {

constexpr int64_t kGrain = 1 << 14;
constexpr int64_t kBlockRows = 128;
constexpr int64_t kBlockLength = 512;
constexpr int kRowsAtOnce = 4;
constexpr int64_t kPrefetchDistance = 512;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Both reductions are the sums of `u` and of `u * (x - center)`. For gradients u is dy; for moments it is x - center.
template <bool kMoments>
struct Reduction {
  const float* x;
  const float* dy;
  // Per channel; for moments, the channel's first value.
  const float* centers;

  template <typename Lanes>
  SAMPAN_INLINE void add(Lanes lanes, int64_t at, Vec center, Vec& sum, Vec& product_sum) const {
    const Vec distance = lanes.mask(lanes.read(x + at) - center);
    const Vec factor = kMoments ? distance : lanes.read(dy + at);
    sum += factor;
    product_sum = fma(factor, distance, product_sum);
  }

  // Adds the sums of a block of `count` values, whose own center lies `shift` above the channel's.
  static void merge(double sum, double product_sum, double shift, double count, double& total, double& product_total) {
    total += kMoments ? sum + count * shift : sum;
    product_total += kMoments ? product_sum + shift * (2 * sum + count * shift) : product_sum;
  }

  template <int kRows>
  SAMPAN_INLINE void add_rows(int64_t row, int64_t channels, const float* center, float* sums, float* products) const {
    for_each_lanes(channels, [=, *this](int64_t channel, auto lanes) {
      Vec sum{}, product_sum{};
      const Vec origin = lanes.read(center + channel);
      const int64_t ahead = (row + kRows) * channels + channel * kRows + kPrefetchDistance;
      prefetch_vectors<kRows>(x + ahead);
      if (!kMoments) prefetch_vectors<kRows>(dy + ahead);
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) add(lanes, (row + i) * channels + channel, origin, sum, product_sum);
      store(sums + channel, load(sums + channel) + sum);
      store(products + channel, load(products + channel) + product_sum);
    });
  }

  void sum_rows(int64_t channels, int64_t begin, int64_t end, double* totals) const {
    const int64_t padded = divide_up(channels, kLanes) * kLanes;
    Scratch scratch(2 * padded * sizeof(float));
    float* sums = scratch.as<float>();
    for (int64_t first = begin; first < end; first += kBlockRows) {
      const int64_t last = std::min(first + kBlockRows, end);
      const float* center = kMoments ? x + first * channels : centers;
      std::fill_n(sums, 2 * padded, 0.0F);
      int64_t row = first;
      for (; row + kRowsAtOnce <= last; row += kRowsAtOnce)
        add_rows<kRowsAtOnce>(row, channels, center, sums, sums + padded);
      for (; row < last; ++row) add_rows<1>(row, channels, center, sums, sums + padded);
      for (int64_t channel = 0; channel < channels; ++channel) {
        merge(sums[channel], sums[padded + channel], double{center[channel]} - centers[channel],
              static_cast<double>(last - first), totals[channel], totals[channels + channel]);
      }
    }
  }

  void sum_plane(int64_t offset, int64_t length, float channel_center, double& total, double& product_total) const {
    for (int64_t first = offset; first < offset + length; first += kBlockLength) {
      const int64_t count = std::min(kBlockLength, offset + length - first);
      const float center = kMoments ? x[first] : channel_center;
      Vec sum{}, product_sum{};
      for_each_lanes(count,
                     [&](int64_t at, auto lanes) { add(lanes, first + at, broadcast(center), sum, product_sum); });
      merge(horizontal_sum(sum), horizontal_sum(product_sum), double{center} - channel_center,
            static_cast<double>(count), total, product_total);
    }
  }

  // Gives the sums of all channels, followed by their sums of products.
  [[nodiscard]] std::vector<double> run(const ChannelLayout& layout) const {
    const auto [outer, channels, inner] = layout;
    if (inner > 1) {
      std::vector<double> totals(2 * channels);
      parallel_for(channels, divide_up(kGrain, outer * inner), [&](int64_t begin, int64_t end) {
        for (int64_t image = 0; image < layout.outer; ++image) {
          for (int64_t channel = begin; channel < end; ++channel) {
            sum_plane((image * layout.channels + channel) * layout.inner, layout.inner, centers[channel],
                      totals[channel], totals[layout.channels + channel]);
          }
        }
      });
      return totals;
    }
    const int64_t parts = std::min({int64_t{thread_count()}, outer, divide_up(outer * channels, kGrain)});
    std::vector<double> totals(parts * 2 * channels);
    parallel_for(parts, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        sum_rows(layout.channels, layout.outer * part / parts, layout.outer * (part + 1) / parts,
                 &totals[part * 2 * layout.channels]);
      }
    });
    for (int64_t part = 1; part < parts; ++part) {
      for (int64_t i = 0; i < 2 * channels; ++i) totals[i] += totals[part * 2 * channels + i];
    }
    return totals;
  }
};

// `parameter(values, at, lanes)` gives the vector of a per-channel array that goes with position `at` of the run.
template <bool kExtra, typename Parameter>
SAMPAN_INLINE void map_run(const float* x, ChannelAffine affine, float* y, int64_t offset, int64_t length,
                           Parameter parameter) {
  for_each_lanes(length, [=](int64_t at, auto lanes) {
    const int64_t ahead = offset + at + kPrefetchDistance;
    prefetch_vectors<1>(x + ahead);
    prefetch_vectors<1>(y + ahead);
    if (kExtra) prefetch_vectors<1>(affine.extra + ahead);
    Vec shift = parameter(affine.shift, at, lanes);
    if (kExtra) shift = fma(lanes.read(affine.extra + offset + at), parameter(affine.extra_scale, at, lanes), shift);
    const Vec distance = lanes.read(x + offset + at) - parameter(affine.center, at, lanes);
    lanes.write(y + offset + at, fma(distance, parameter(affine.scale, at, lanes), shift));
  });
}

template <bool kExtra>
void map_channels(ChannelLayout layout, const float* x, ChannelAffine affine, float* y) {
  if (layout.inner == 1) {
    parallel_for(layout.outer, divide_up(kGrain, layout.channels), [=](int64_t begin, int64_t end) {
      const int64_t channels = layout.channels;
      const ChannelAffine local = affine;
      for (int64_t row = begin; row < end; ++row) {
        map_run<kExtra>(x, local, y, row * channels, channels,
                        [](const float* values, int64_t at, auto lanes) { return lanes.read(values + at); });
      }
    });
    return;
  }
  parallel_for(layout.outer * layout.channels, divide_up(kGrain, layout.inner), [=](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      map_run<kExtra>(x, affine, y, plane * layout.inner, layout.inner,
                      [channel = plane % layout.channels](const float* values, int64_t /*at*/, auto /*lanes*/) {
                        return broadcast(values[channel]);
                      });
    }
  });
}

}  // namespace

void channel_moments(const ChannelLayout& layout, const float* x, float* mean, float* variance) {
  for (int64_t channel = 0; channel < layout.channels; ++channel) mean[channel] = x[channel * layout.inner];
  const std::vector<double> totals = Reduction<true>{x, x, mean}.run(layout);
  const double share = 1 / static_cast<double>(layout.outer * layout.inner);
  for (int64_t channel = 0; channel < layout.channels; ++channel) {
    const double shift = totals[channel] * share;
    mean[channel] = static_cast<float>(mean[channel] + shift);
    variance[channel] = static_cast<float>(std::max(totals[layout.channels + channel] * share - shift * shift, 0.0));
  }
}

void channel_grad_sums(const ChannelLayout& layout, const float* x, const float* dy, const float* center, float* sums,
                       float* product_sums) {
  const std::vector<double> totals = Reduction<false>{x, dy, center}.run(layout);
  for (int64_t channel = 0; channel < layout.channels; ++channel) {
    sums[channel] = static_cast<float>(totals[channel]);
    product_sums[channel] = static_cast<float>(totals[layout.channels + channel]);
  }
}

void channel_affine(const ChannelLayout& layout, const float* x, const ChannelAffine& affine, float* y) {
  affine.extra != nullptr ? map_channels<true>(layout, x, affine, y) : map_channels<false>(layout, x, affine, y);
}

}  // namespace sampan::cpu::isa
