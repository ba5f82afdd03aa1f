// The coordinates here follow the ops' bodies step by step in float32, so that both round alike.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "backends/cpu/instruction_set.h"
#include "backends/cpu/isa/image_table.h"
#include "backends/cpu/kernels.h"
#include "core/thread_pool.h"
#include "ops/fused_layers.h"
#include "ops/resample.h"

namespace sampan::cpu {
namespace {

void merge_kernel(const Call& call, Outputs outputs) {
  const auto& merged = call.attrs<MergedImages>();
  const Tensor& y = outputs[0];
  allocate_channels_last(y);
  if (y.numel() == 0) return;
  Tensors held;
  // Parts that are added broadcast. Along the height and width that is one more way to repeat pixels.
  const auto dense_data = [&](Tensor x, int64_t channels) -> const float* {
    if (!x.defined()) return nullptr;
    if (x.dim(0) != y.dim(0) || x.dim(1) != channels) {
      const Tensor spread = make_tensor({{y.size(0), channels, x.size(2), x.size(3)}, DType::kFloat32}, y.device());
      allocate_channels_last(spread);
      copy(std::exchange(x, spread), spread);
    }
    held.push_back(channels_last(x));
    return data_of<float>(held.back());
  };
  SmallVector<MergePart> parts;
  for (int i = 0; i < std::ssize(merged.parts); ++i) {
    const Tensor& x = call.input(MergedImages::image_of(i));
    const int64_t channels = merged.adds ? y.dim(1) : x.dim(1);
    parts.push_back({.image = dense_data(x, channels),
                     .gate = dense_data(call.input(MergedImages::gate_of(i)), channels),
                     .channels = channels,
                     .height_repeats = y.dim(2) / x.dim(2),
                     .width_repeats = y.dim(3) / x.dim(3),
                     .first_channel = merged.adds || i == 0 ? 0 : parts.back().first_channel + parts.back().channels,
                     .adds = merged.adds && i > 0});
  }
  isa_kernels().image->merge({y.dim(0), y.dim(1), y.dim(2), y.dim(3), parts}, data_of<float>(y));
}

float interpolation_step(const Tensor& x, const Tensor& y, const Interpolation& options, int axis) {
  const auto input = static_cast<double>(x.dim(axis)), output = static_cast<double>(y.dim(axis));
  if (output == 1) return 0;
  if (options.align_corners) return static_cast<float>((input - 1) / (output - 1));
  if (x.shape() == y.shape()) return 1;
  return static_cast<float>(options.scales.empty() ? input / output : 1 / options.scales[axis - 2]);
}

float filter_weight(SampleMode mode, float distance) {
  constexpr float kSlope = -0.75F;
  const float d = std::min(std::abs(distance), 2.0F);
  if (mode == SampleMode::kLinear) return std::max(1 - d, 0.0F);
  return d <= 1 ? ((kSlope + 2) * d - (kSlope + 3)) * d * d + 1 : kSlope * (((d - 5) * d + 8) * d - 4);
}

int tap_count(SampleMode mode) { return mode == SampleMode::kNearest ? 1 : mode == SampleMode::kLinear ? 2 : 4; }

std::vector<ResampleTap> taps_along(const Tensor& x, const Tensor& y, const Interpolation& options, int axis) {
  const float step = interpolation_step(x, y, options, axis);
  const bool is_cubic = options.mode == SampleMode::kCubic;
  const bool aligns_edges = !options.align_corners && (is_cubic || options.align_mode == 0);
  std::vector<ResampleTap> taps;
  taps.reserve(y.dim(axis) * tap_count(options.mode));
  const auto add = [&, last = x.dim(axis) - 1](float position, float weight) {
    taps.push_back({std::clamp<int64_t>(static_cast<int64_t>(position), 0, last), weight});
  };
  for (int64_t i = 0, count = y.dim(axis); i < count; ++i) {
    const auto output = static_cast<float>(i);
    if (options.mode == SampleMode::kNearest) {
      add(output * step + (options.align_corners ? 0.5F : 0.0F), 1);
      continue;
    }
    const float center = aligns_edges ? (output + 0.5F) * step - 0.5F : output * step;
    const float first = std::floor(center) - (is_cubic ? 1.0F : 0.0F);
    for (int tap = 0; tap < tap_count(options.mode); ++tap) {
      const float position = first + static_cast<float>(tap);
      add(position, filter_weight(options.mode, position - center));
    }
  }
  return taps;
}

bool accepts_interpolate(const Call& call) {
  // Beyond this float32 skips positions, and an output's taps are no longer neighbours.
  constexpr int64_t kMostRows = 1 << 22;
  return is_float32_without_gradient(call) && call.input().rank() == 4 && !call.attrs<Interpolation>().antialias &&
         !known_less(kMostRows, call.input().size(2));
}

void interpolate_kernel(const Call& call, Outputs outputs) {
  const auto& options = call.attrs<Interpolation>();
  const bool is_last = is_channels_last(call.input());
  const Tensor x = is_last ? call.input() : row_major(call.input());
  const Tensor& y = outputs[0];
  attach_storage(y, is_last);
  if (y.numel() == 0) return;
  const std::vector<ResampleTap> rows = taps_along(x, y, options, 2), columns = taps_along(x, y, options, 3);
  isa_kernels().image->resample({.batch = x.dim(0) * (is_last ? 1 : x.dim(1)),
                                 .channels = is_last ? x.dim(1) : 1,
                                 .height = {x.dim(2), y.dim(2), rows.data()},
                                 .width = {x.dim(3), y.dim(3), columns.data()},
                                 .taps = tap_count(options.mode)},
                                data_of<float>(x), data_of<float>(y));
}

// Baseline x86-64 has no instruction for it.
float quick_floor(float x) {
  if (!(std::abs(x) < 0x1p23F)) return x;
  const auto whole = static_cast<int32_t>(x);
  return static_cast<float>(whole - (static_cast<float>(whole) > x ? 1 : 0));
}

// The offset is meaningless unless the pixel is inside.
struct Neighbour {
  int64_t offset;
  float weight;
  bool inside;
};

class GridAxis {
 public:
  GridAxis(const GridSampleOptions& options, int64_t size, int64_t stride)
      : options_(options),
        size_(static_cast<float>(size)),
        last_(size - 1),
        stride_(stride),
        extent_(static_cast<float>(options.align_corners ? size - 1 : size)) {}

  template <int kCount>
  [[gnu::always_inline]] std::array<Neighbour, kCount> neighbours(float point) const {
    const float pixel = to_pixel(point);
    if constexpr (kCount == 1) {
      return {at(std::rint(pixel), std::isnan(pixel) ? pixel : 1)};
    } else {
      const float below = quick_floor(pixel), fraction = pixel - below;
      return {at(below, 1 - fraction), at(below + 1, fraction)};
    }
  }

 private:
  [[gnu::always_inline]] float to_pixel(float point) const {
    float distance = (point + 1) * 0.5F * extent_;
    if (options_.padding == GridPadding::kReflection) {
      const float mirror = std::max(extent_, 1.0F), rest = std::fmod(distance, 2 * mirror);
      distance = mirror - std::abs((rest < 0 ? rest + 2 * mirror : rest) - mirror);
    }
    const float pixel = options_.align_corners ? distance : distance - 0.5F;
    return options_.padding == GridPadding::kZeros ? pixel : std::clamp(pixel, 0.0F, static_cast<float>(last_));
  }

  Neighbour at(float position, float weight) const {
    const bool inside = position >= 0 && position < size_;
    return {inside ? std::min(static_cast<int64_t>(position), last_) * stride_ : 0, weight, inside};
  }

  GridSampleOptions options_;
  float size_;
  int64_t last_;
  int64_t stride_;
  float extent_;
};

// Finds the pixels of a block of points once, and then reads them in each channel. `kSide` pixels a side are read.
template <int kSide>
void sample_grid(const GridSampleOptions& options, const Tensor& x, const Tensor& grid, const Tensor& y) {
  constexpr int64_t kBlock = 64, kGrain = 64;
  const Ints from = strides_of(x), points = strides_of(grid), to = strides_of(y);
  const GridAxis rows(options, x.dim(2), from[2]), columns(options, x.dim(3), from[3]);
  const int64_t channels = y.dim(1), height = y.dim(2), width = y.dim(3), area = height * width;
  const int64_t blocks = (area + kBlock - 1) / kBlock, step = is_channels_last(y) ? channels : 1;
  parallel_for(y.dim(0) * blocks, 1 + kGrain / channels, [&](int64_t begin, int64_t end) {
    std::array<std::array<Neighbour, size_t{kSide} * kSide>, kBlock> corners;
    for (int64_t block = begin; block < end; ++block) {
      const int64_t image = block / blocks, first = block % blocks * kBlock, count = std::min(kBlock, area - first);
      const float* const image_points = data_of<float>(grid) + image * points[0];
      for (int64_t i = 0, row = first / width, column = first % width; i < count; ++i) {
        const float* point = image_points + row * points[1] + column * points[2];
        const auto across = columns.neighbours<kSide>(point[0]), down = rows.neighbours<kSide>(point[points[3]]);
#pragma GCC unroll 4
        for (int corner = 0; corner < kSide * kSide; ++corner) {
          const Neighbour &a = down[corner / kSide], &b = across[corner % kSide];
          corners[i][corner] = {a.offset + b.offset, a.weight * b.weight, a.inside && b.inside};
        }
        if (++column < width) continue;
        column = 0;
        ++row;
      }
      const float* plane = data_of<float>(x) + image * from[0];
      float* results = data_of<float>(y) + image * area * channels + first * step;
      for (int64_t channel = 0; channel < channels; ++channel, plane += from[1], results += to[1]) {
        for (int64_t i = 0; i < count; ++i) {
          float sum = 0;
#pragma GCC unroll 4
          for (const Neighbour& corner : corners[i]) sum += (corner.inside ? plane[corner.offset] : 0) * corner.weight;
          results[i * step] = sum;
        }
      }
    }
  });
}

bool accepts_grid_sample(const Call& call) { return is_float32_without_gradient(call) && call.input().rank() == 4; }

void grid_sample_kernel(const Call& call, Outputs outputs) {
  const auto& options = call.attrs<GridSampleOptions>();
  attach_storage(outputs[0], is_channels_last(call.input()));
  if (outputs[0].numel() == 0) return;
  (options.mode == SampleMode::kNearest ? sample_grid<1> : sample_grid<2>)(options, call.input(), call.input(1),
                                                                           outputs[0]);
}

constexpr Kernel kKernels[] = {
    {&kMergeImages, merge_kernel},
    {&kInterpolate, interpolate_kernel, accepts_interpolate},
    {&kGridSample, grid_sample_kernel, accepts_grid_sample},
};

}  // namespace

Kernels resample_kernels() { return kKernels; }

}  // namespace sampan::cpu
