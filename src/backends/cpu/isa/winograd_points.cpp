#include "backends/cpu/isa/winograd_points.h"

#include <algorithm>
#include <array>

namespace sampan::cpu::isa::winograd {
namespace {

alignas(64) constexpr std::array<float, kMostChannels> kZeros{};

// Calls `visit(row, pixels)` for each tile. Its pixels that lie outside the image point to `outside`.
template <int kSide, class Float, class Visit>
SAMPAN_INLINE void for_each_tile(const Tiling& tiling, Float* images, Float* outside, Range tiles, Visit visit) {
  int64_t tile_x = tiles.first % tiling.tile_columns;
  int64_t tile_y = tiles.first / tiling.tile_columns % tiling.tile_rows;
  int64_t image = tiles.first / tiling.tile_columns / tiling.tile_rows;
  for (int64_t row = 0; row < tiles.count; ++row) {
    std::array<Float*, static_cast<size_t>(kSide) * kSide> pixels;
    for (int i = 0; i < kSide; ++i) {
      const int64_t y = tile_y * kResultSide - tiling.top + i;
      for (int j = 0; j < kSide; ++j) {
        const int64_t x = tile_x * kResultSide - tiling.left + j;
        const bool inside = y >= 0 && y < tiling.height && x >= 0 && x < tiling.width;
        pixels[i * kSide + j] =
            inside ? images + ((image * tiling.height + y) * tiling.width + x) * tiling.channels : outside;
      }
    }
    visit(row, pixels);
    if (++tile_x < tiling.tile_columns) continue;
    tile_x = 0;
    if (++tile_y < tiling.tile_rows) continue;
    tile_y = 0;
    ++image;
  }
}

// Calls `visit(at, lanes)`, so that once inlined it has one copy for whole vectors and one for the last.
template <class Visit>
SAMPAN_INLINE void for_each_vector(int64_t count, Visit visit) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) visit(at, kLanes);
  if (at < count) visit(at, count % kLanes);
}

SAMPAN_INLINE Vec load_lanes(const float* from, int64_t lanes) {
  return lanes == kLanes ? load(from) : load_partial(from, lanes);
}

// Stays zero until a value that is not finite passes.
struct FiniteCheck {
  Vec residue{};

  SAMPAN_INLINE void pass(Vec value) { residue = from_bits(as_bits(residue) | as_bits(value - value)); }  // NOLINT
  bool all_finite() const { return !any(is_nan(residue)); }
};

template <int kSide, auto kMap>
SAMPAN_INLINE void images_to_points(const Tiling& tiling, const float* images, Range tiles, Range channels, Points to) {
  for_each_tile<kSide>(tiling, images + channels.first, kZeros.data(), tiles, [&](int64_t row, const auto& pixels) {
    for_each_vector(channels.count, [&](int64_t at, int64_t lanes) {
      float* point = to.from(row, at).data;
      map_square<kSide, kSourceSide, kMap>([&](int pixel) { return load_lanes(pixels[pixel] + at, lanes); },
                                           [&](int /*point*/, Vec value) {
                                             store(point, value);
                                             point += to.point_stride;
                                           });
    });
  });
}

SAMPAN_INLINE void load_filters(const float* from, int64_t stride, int64_t lanes, Line<kTaps>& taps) {
#pragma GCC unroll 3
  for (int tap = 0; tap < kTaps; tap += kLanes) {
    load_taps(from + tap, stride, lanes, kTaps - tap < kLanes ? kTaps - tap : kLanes, &taps[tap]);
  }
}

}  // namespace

[[gnu::flatten]] void sources_to_points(const Tiling& tiling, const float* images, Range tiles, Range channels,
                                        Points to) {
  images_to_points<kSourceSide, source_to_points>(tiling, images, tiles, channels, to);
}

[[gnu::flatten]] void results_to_points(const Tiling& tiling, const float* images, Range tiles, Range channels,
                                        Points to) {
  images_to_points<kResultSide, result_to_points>(tiling, images, tiles, channels, to);
}

[[gnu::flatten]] bool points_to_results(Points from, const Tiling& tiling, Range tiles, Range channels,
                                        const float* bias, float* images) {
  alignas(64) std::array<float, kMostChannels> discarded;
  const float* shifts = bias != nullptr ? bias + channels.first : kZeros.data();
  FiniteCheck check;
  for_each_tile<kResultSide>(tiling, images + channels.first, discarded.data(), tiles,
                             [&](int64_t row, const auto& pixels) {
                               for_each_vector(channels.count, [&](int64_t at, int64_t lanes) {
                                 const Points points = from.from(row, at);
                                 const Vec shift = load_lanes(shifts + at, lanes);
                                 map_square<kSourceSide, kResultSide, points_to_result>(
                                     [&](int point) { return load(points.at(point)); },
                                     [&](int pixel, Vec value) {
                                       check.pass(value);
                                       lanes == kLanes ? store(pixels[pixel] + at, value + shift)
                                                       : store_partial(pixels[pixel] + at, value + shift, lanes);
                                     });
                               });
                             });
  return check.all_finite();
}

[[gnu::flatten]] void filters_to_points(const WeightView& weights, bool flipped, Range sources, Range results,
                                        Points to) {
  for_each_vector(results.count, [&](int64_t result, int64_t lanes) {
    const float* filters =
        weights.data + sources.first * weights.source_stride + (results.first + result) * weights.result_stride;
    for (int64_t source = 0; source < sources.count; ++source, filters += weights.source_stride) {
      Line<kTaps> taps;
      load_filters(filters, weights.result_stride, lanes, taps);
      if (flipped) taps = {taps[8], taps[7], taps[6], taps[5], taps[4], taps[3], taps[2], taps[1], taps[0]};
      float* point = to.from(result / kTileCols * sources.count + source, result % kTileCols).data;
      map_square<kFilterSide, kSourceSide, filter_to_points>([&](int tap) { return taps[tap]; },
                                                             [&](int /*point*/, Vec value) {
                                                               store(point, value);
                                                               point += to.point_stride;
                                                             });
    }
  });
}

[[gnu::flatten]] bool points_to_filters(Points from, int64_t outputs, int64_t inputs, bool accumulate, float* filters,
                                        int64_t filter_stride) {
  FiniteCheck check;
  for (int64_t output = 0; output < outputs; ++output) {
    for_each_vector(inputs, [&](int64_t input, int64_t lanes) {
      const Points points = from.from(output, input);
      float* to = filters + output * filter_stride + input * kTaps;
      Line<kTaps> taps{};
      if (accumulate) load_filters(to, kTaps, lanes, taps);
      map_square<kSourceSide, kFilterSide, points_to_filter>([&](int point) { return load(points.at(point)); },
                                                             [&](int tap, Vec value) {
                                                               check.pass(value);
                                                               taps[tap] += value;
                                                             });
#pragma GCC unroll 3
      for (int tap = 0; tap < kTaps; tap += kLanes) {
        store_taps(to + tap, kTaps, lanes, kTaps - tap < kLanes ? kTaps - tap : kLanes, &taps[tap]);
      }
    });
  }
  return check.all_finite();
}

}  // namespace sampan::cpu::isa::winograd
