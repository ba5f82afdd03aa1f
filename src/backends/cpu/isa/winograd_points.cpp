#include "backends/cpu/isa/winograd_points.h"

#include <algorithm>
#include <array>

#include "backends/cpu/isa/epilogue.h"

namespace sampan::cpu::isa::winograd {
namespace {

alignas(64) constexpr std::array<float, kMostChannels> kZeros{};

// From a pixel to the same one of a tile that is soon to come.
int64_t distance_ahead(const Tiling& tiling) { return tiling.columns.side * tiling.channels * 2; }

// Steps through the tiles of a tiling, and finds the square of pixels under each.
template <int kSide>
class TileCursor {
 public:
  template <class Float>
  using Pixels = std::array<Float*, static_cast<size_t>(kSide) * kSide>;

  TileCursor(const Tiling& tiling, int64_t tile)
      : tiling_(tiling),
        column_(tile % tiling.columns.tiles),
        row_(tile / tiling.columns.tiles % tiling.rows.tiles),
        image_(tile / tiling.columns.tiles / tiling.rows.tiles) {
    const auto& [rows, columns, channels] = tiling;
    for (int i = 0; i < kSide * kSide; ++i) {
      offsets_[i] = (i / kSide * rows.dilation * columns.size + i % kSide * columns.dilation) * channels;
    }
  }

  // Pixels that lie outside the image point to `outside`.
  template <class Float>
  SAMPAN_INLINE void find(Float* images, Float* outside, Pixels<Float>& pixels) const {
    const auto& [rows, columns, channels] = tiling_;
    const int64_t top = rows.start(row_), left = columns.start(column_);
    const int64_t first = ((image_ * rows.size + top) * columns.size + left) * channels;
    const auto holds = [](const TileAxis& axis, int64_t start, int index) {
      return static_cast<uint64_t>(start + index * axis.dilation) < static_cast<uint64_t>(axis.size);
    };
    if (top >= 0 && left >= 0 && holds(rows, top, kSide - 1) && holds(columns, left, kSide - 1)) {
      for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = images + first + offsets_[i];
      return;
    }
    // g++ 12 vectorises one conditional expression here wrongly for AVX-512.
    pixels.fill(outside);
    for (int i = 0; i < kSide; ++i) {
      if (!holds(rows, top, i)) continue;
      for (int j = 0; j < kSide; ++j) {
        if (holds(columns, left, j)) pixels[i * kSide + j] = images + (first + offsets_[i * kSide + j]);
      }
    }
  }

  SAMPAN_INLINE void advance() {
    if (++column_ < tiling_.columns.tiles) return;
    column_ = 0;
    if (++row_ < tiling_.rows.tiles) return;
    row_ = 0;
    ++image_;
  }

 private:
  Tiling tiling_;
  int64_t column_;
  int64_t row_;
  int64_t image_;
  std::array<int64_t, static_cast<size_t>(kSide) * kSide> offsets_;
};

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

// Keeps one moving pointer, where the compiler would store all 36.
SAMPAN_INLINE void step(float*& point, int64_t stride) {
  point += stride;
  asm("" : "+r"(point));
}

template <int kSide, auto kMap>
SAMPAN_INLINE void images_to_points(const Tiling& tiling, const float* images, Range tiles, Range channels, Points to) {
  const int64_t ahead = distance_ahead(tiling);
  TileCursor<kSide> cursor(tiling, tiles.first);
  for (int64_t row = 0; row < tiles.count; ++row, cursor.advance()) {
    typename TileCursor<kSide>::template Pixels<const float> pixels;
    cursor.find(images + channels.first, kZeros.data(), pixels);
    for_each_vector(channels.count, [&](int64_t at, int64_t lanes) {
#pragma GCC unroll 36
      for (int pixel = 0; pixel < kSide * kSide; ++pixel) {
        if (pixel % kSide >= kSide - kResultSide) __builtin_prefetch(pixels[pixel] + at + ahead, 0, 2);
      }
      float* point = to.from(row, at).data;
      map_square<kSide, kSourceSide, kMap>([&](int pixel) { return load_lanes(pixels[pixel] + at, lanes); },
                                           [&](int /*point*/, Vec value) {
                                             store(point, value);
                                             step(point, to.point_stride);
                                           });
    });
  }
}

template <int kSide, auto kMap>
[[gnu::flatten, gnu::noinline]] bool points_to_images(Points from, const Tiling& tiling, Range tiles, Range channels,
                                                      const Pass& pass) {
  alignas(64) std::array<float, kMostChannels> discarded;
  const float* const bias = pass.filters.bias() + channels.first;
  const Epilogue epilogue = pass.epilogue;
  const int64_t ahead = distance_ahead(tiling);
  FiniteCheck check;
  TileCursor<kSide> cursor(tiling, tiles.first);
  for (int64_t row = 0; row < tiles.count; ++row, cursor.advance()) {
    typename TileCursor<kSide>::template Pixels<float> pixels;
    typename TileCursor<kSide>::template Pixels<const float> residuals{};
    cursor.find(pass.y + channels.first, discarded.data(), pixels);
    if (pass.residual != nullptr) cursor.find(pass.residual + channels.first, kZeros.data(), residuals);
    for_each_vector(channels.count, [&](int64_t at, int64_t lanes) {
      const Points points = from.from(row, at);
      const Vec shift = load(bias + at);
      Vec sums[kSide][kSide];
      Vec totals[kSide] = {};
      map_square<kSourceSide, kSide, kMap>(
          [&](int point) { return load_lanes(points.data + point * from.point_stride, lanes); },
          [&](int pixel, Vec value) {
            totals[pixel % kSide] += value;
            sums[pixel / kSide][pixel % kSide] = value + shift;
          });
      for (const Vec total : totals) check.pass(total);
      finish(epilogue, sums, [&](int y, int x) {
        __builtin_prefetch(residuals[y * kSide + x] + at + ahead);
        return load_lanes(residuals[y * kSide + x] + at, lanes);
      });
      for_each_sum(sums, [&](Vec& value, int y, int x) {
        float* to = pixels[y * kSide + x] + at;
        __builtin_prefetch(to + ahead);
        lanes == kLanes ? store(to, value) : store_partial(to, value, lanes);
      });
    });
  }
  return check.all_finite();
}

template <int kSide, auto kMap>
[[gnu::flatten, gnu::noinline]] void taps_to_points(const float* const* taps, int64_t count, Points to) {
  constexpr int64_t kAhead = 4 * kCacheLineFloats;
  for (int64_t at = 0; at < count; at += kLanes) {
    float* point = to.data + at;
    const auto read = [&](int tap) {
      if (taps[tap] == nullptr) return Vec{};
      __builtin_prefetch(taps[tap] + at + kAhead);
      return load(taps[tap] + at);
    };
    map_square<kSide, kSourceSide, kMap>(read, [&](int /*point*/, Vec value) {
      __builtin_prefetch(point + kAhead, 0, 2);
      store(point, value);
      step(point, to.point_stride);
    });
  }
}

TileAxis tile_axis(const WindowAxis& axis, int64_t side) {
  const int64_t period = side * axis.dilation;
  return {axis.output, 0, axis.dilation, side,
          axis.output / period * axis.dilation + std::min(axis.output % period, axis.dilation)};
}

SAMPAN_INLINE void load_filters(const float* from, int64_t stride, int64_t lanes, Line<kTaps>& taps) {
#pragma GCC unroll 3
  for (int tap = 0; tap < kTaps; tap += kLanes) {
    load_taps(from + tap, stride, lanes, kTaps - tap < kLanes ? kTaps - tap : kLanes, &taps[tap]);
  }
}

}  // namespace

Tiling result_tiling(const Window& window, int64_t side) {
  return {tile_axis(window.height, side), tile_axis(window.width, side), window.out_channels};
}

Tiling source_tiling(const Window& window, int64_t side) {
  const auto shifted = [side](const WindowAxis& axis) {
    return TileAxis{axis.input, -axis.pad, axis.dilation, side, tile_axis(axis, side).tiles};
  };
  return {shifted(window.height), shifted(window.width), window.in_channels};
}

[[gnu::flatten]] void sources_to_points(const Tiling& tiling, const float* images, Range tiles, Range channels,
                                        Points to) {
  images_to_points<kSourceSide, source_to_points>(tiling, images, tiles, channels, to);
}

[[gnu::flatten]] void results_to_points(const Tiling& tiling, const float* images, Range tiles, Range channels,
                                        Points to) {
  images_to_points<kResultSide, result_to_points>(tiling, images, tiles, channels, to);
}

bool points_to_results(Points from, const Tiling& tiling, Range tiles, Range channels, const Pass& pass) {
  return tiling.rows.side == kResultSide
             ? points_to_images<kResultSide, points_to_result>(from, tiling, tiles, channels, pass)
             : points_to_images<2, points_to_narrow_result>(from, tiling, tiles, channels, pass);
}

void filters_to_points(std::span<const float* const> taps, int64_t count, Points to) {
  taps.size() == kTaps ? taps_to_points<kFilterSide, filter_to_points>(taps.data(), count, to)
                       : taps_to_points<5, wide_filter_to_points>(taps.data(), count, to);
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
