// The coordinates here follow the op's body step by step in float32, so that both round alike.
#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/kernels.h"
#include "backends/cpu/lanes.h"
#include "core/thread_pool.h"
#include "core/training.h"
#include "ops/resample.h"

namespace sampan::cpu {
namespace {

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

  // The derivative of a point's position in pixels.
  float slope(float point) const {
    float slope = 0.5F * extent_;
    if (options_.padding == GridPadding::kReflection) {
      const float beyond = beyond_mirror((point + 1) * slope);
      slope *= beyond < 0 ? 1.0F : beyond > 0 ? -1.0F : 0.0F;
    }
    const float pixel = unclamped(point);
    return options_.padding != GridPadding::kZeros && (pixel < 0 || pixel > static_cast<float>(last_)) ? 0 : slope;
  }

 private:
  float mirror() const { return std::max(extent_, 1.0F); }

  float beyond_mirror(float distance) const {
    const float rest = std::fmod(distance, 2 * mirror());
    return (rest < 0 ? rest + 2 * mirror() : rest) - mirror();
  }

  [[gnu::always_inline]] float unclamped(float point) const {
    float distance = (point + 1) * 0.5F * extent_;
    if (options_.padding == GridPadding::kReflection) distance = mirror() - std::abs(beyond_mirror(distance));
    return options_.align_corners ? distance : distance - 0.5F;
  }

  [[gnu::always_inline]] float to_pixel(float point) const {
    const float pixel = unclamped(point);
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

// Adds the weighted terms to a pixel's gradient, and returns their dot product with the pixel.
float spread_pixel(const float* __restrict terms, float weight, const float* __restrict pixel,
                   float* __restrict pixel_grad, int64_t channels) {
  // A fixed count is what the compiler vectorises.
  constexpr int64_t kBlock = 4;
  float sums[kBlock] = {};
  int64_t c = 0;
  for (; c + kBlock <= channels; c += kBlock) {
    for (int64_t j = 0; j < kBlock; ++j) sums[j] += terms[c + j] * pixel[c + j];
    for (int64_t j = 0; j < kBlock; ++j) pixel_grad[c + j] += terms[c + j] * weight;
  }
  float sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  for (; c < channels; ++c) {
    sum += terms[c] * pixel[c];
    pixel_grad[c] += terms[c] * weight;
  }
  return sum;
}

// Works on whole pixels of channels-last images. Tasks take whole images, so that no two add to the same pixel.
template <int kSide>
void spread_grid(const GridSampleOptions& options, const Call& call, const Tensor& x_grad, const Tensor& grid_grad) {
  const Tensor x = channels_last(call.input(0)), grid = row_major(call.input(1)), grad = channels_last(call.input(2));
  const int64_t channels = x.dim(1), image_size = channels * x.dim(2) * x.dim(3), area = grad.dim(2) * grad.dim(3);
  const GridAxis rows(options, x.dim(2), x.dim(3) * channels), columns(options, x.dim(3), channels);
  parallel_for(x.dim(0), items_per_thread(area * (channels + 16)), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin * area; i < end * area; ++i) {
      const float *point = data_of<float>(grid) + 2 * i, *terms = data_of<float>(grad) + i * channels;
      const auto across = columns.neighbours<kSide>(point[0]), down = rows.neighbours<kSide>(point[1]);
      const int64_t image = i / area * image_size;
      float sideways = 0, downward = 0;
      for (int corner = 0; corner < kSide * kSide; ++corner) {
        const Neighbour &a = down[corner / kSide], &b = across[corner % kSide];
        const int64_t at = image + a.offset + b.offset;
        const float share = a.inside && b.inside ? spread_pixel(terms, a.weight * b.weight, data_of<float>(x) + at,
                                                                data_of<float>(x_grad) + at, channels)
                                                 : 0;
        sideways += (corner % kSide == 0 ? -share : share) * a.weight;
        downward += (corner / kSide == 0 ? -share : share) * b.weight;
      }
      data_of<float>(grid_grad)[2 * i] = kSide == 1 ? 0 : sideways * columns.slope(point[0]);
      data_of<float>(grid_grad)[2 * i + 1] = kSide == 1 ? 0 : downward * rows.slope(point[1]);
    }
  });
}

bool accepts_grid_sample(const Call& call) {
  return first_input_is_float32(call) && call.input(1).dtype() == DType::kFloat32 && call.input().rank() == 4;
}

void grid_sample_kernel(const Call& call, Outputs outputs) {
  const auto& options = call.attrs<GridSampleOptions>();
  attach_storage(outputs[0], is_channels_last(call.input()));
  if (outputs[0].numel() == 0) return;
  (options.mode == SampleMode::kNearest ? sample_grid<1> : sample_grid<2>)(options, call.input(), call.input(1),
                                                                           outputs[0]);
}

void grid_sample_grad_kernel(const Call& call, Outputs outputs) {
  const auto& options = call.attrs<GridSampleOptions>();
  allocate_channels_last(outputs[0]);
  allocate(outputs[1]);
  fill(outputs[0], 0);
  if (call.input(2).numel() == 0) return fill(outputs[1], 0);
  (options.mode == SampleMode::kNearest ? spread_grid<1> : spread_grid<2>)(options, call, outputs[0], outputs[1]);
}

constexpr Kernel kKernels[] = {
    {&kGridSample, grid_sample_kernel, accepts_grid_sample},
    for_training(Kernel{&kGridSampleGrad, grid_sample_grad_kernel, accepts_grid_sample}),
};

}  // namespace

Kernels grid_sample_kernels() { return kKernels; }

}  // namespace sampan::cpu
