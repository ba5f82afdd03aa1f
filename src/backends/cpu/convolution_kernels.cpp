#include <algorithm>

#include "backends/cpu/bfloat16.h"
#include "backends/cpu/convolution_float64.h"
#include "backends/cpu/half_depthwise.h"
#include "backends/cpu/instruction_set.h"
#include "backends/cpu/isa/convolution_table.h"
#include "backends/cpu/isa/image_table.h"
#include "backends/cpu/kernels.h"
#include "core/allocator.h"
#include "core/thread_pool.h"
#include "core/training.h"
#include "ops/convolution.h"

namespace sampan::cpu {
namespace {

using float64::forward;
using float64::input_grad;
using float64::weight_grad;

constexpr int64_t kGrain = 1 << 15;

bool is_depthwise(const Window& window) {
  return window.groups == window.in_channels && window.groups == window.out_channels;
}

void forward(const Window& window, const float* x, const float* weight, const float* bias, float* y) {
  const IsaKernels& kernels = isa_kernels();
  (is_depthwise(window) ? kernels.image->depthwise_forward : kernels.convolution->forward)(window, x, weight, bias, y);
}

void input_grad(const Window& window, const float* y, const float* weight, const float* bias, float* x) {
  if (!is_depthwise(window)) {
    isa_kernels().convolution->input_grad(window, y, weight, bias, x);
    return;
  }
  isa_kernels().image->depthwise_input_grad(window, y, weight, x);
  const int64_t channels = window.in_channels;
  parallel_for(bias != nullptr ? input_pixels(window) : 0, 1 + kGrain / channels, [&](int64_t begin, int64_t end) {
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      for (int64_t channel = 0; channel < channels; ++channel) x[pixel * channels + channel] += bias[channel];
    }
  });
}

void weight_grad(const Window& window, const float* x, const float* y, float* weight) {
  const IsaKernels& kernels = isa_kernels();
  (is_depthwise(window) ? kernels.image->depthwise_weight_grad : kernels.convolution->weight_grad)(window, x, y,
                                                                                                   weight);
}

// Any convolution as a two-dimensional one. A third axis is unfolded: each output plane becomes an image, and the
// planes under its window become channels, in the order that the weights already have.
class Geometry {
 public:
  Geometry(const Convolution& c, const Tensor& x, const Tensor& weight, const Tensor& y) {
    const auto axis_from_end = [&](int back) {
      const int axis = c.spatial_rank() - back;
      if (axis < 0) return WindowAxis{};
      return WindowAxis{.input = x.dim(c.spatial_axis(axis)),
                        .output = y.dim(c.spatial_axis(axis)),
                        .kernel = weight.dim(axis + 2),
                        .stride = c.stride[axis],
                        .pad = c.before[axis].value(),
                        .dilation = c.dilation[axis]};
    };
    depth_ = axis_from_end(3);
    unfolds_ = c.spatial_rank() == 3;
    window_ = {.batch = x.dim(0) * depth_.output,
               .in_channels = x.dim(c.channel_axis()) * depth_.kernel,
               .out_channels = weight.dim(0),
               .groups = c.groups,
               .height = axis_from_end(2),
               .width = axis_from_end(1)};
  }

  const Window& window() const { return window_; }
  bool unfolds() const { return unfolds_; }

  template <class T>
  Scratch unfolded_space() const {
    return Scratch(static_cast<size_t>((Size(input_pixels(window_)) * window_.in_channels * sizeof(T)).value()));
  }

  // Returns x itself or its unfolded form, which `space` then owns.
  template <class T>
  const T* unfold(const T* x, Scratch& space) const {
    if (!unfolds_) return x;
    space = unfolded_space<T>();
    T* to = space.as<T>();
    for_each_element([=](int64_t folded, int64_t unfolded) { to[unfolded] = folded < 0 ? T(0) : x[folded]; });
    return to;
  }

  template <class T>
  void add_folded(const T* from, T* x) const {
    for_each_element([=](int64_t folded, int64_t unfolded) {
      if (folded >= 0) x[folded] += from[unfolded];
    });
  }

 private:
  // Calls `visit(index in x or -1, unfolded index)`. Tasks take disjoint parts of a plane.
  template <class Visit>
  void for_each_element(Visit visit) const {
    const int64_t plane = window_.height.input * window_.width.input * window_.in_channels / depth_.kernel;
    parallel_for(plane, 1 + kGrain / window_.batch, [&](int64_t begin, int64_t end) {
      for (int64_t image = 0; image < window_.batch; ++image) {
        for (int64_t tap = 0; tap < depth_.kernel; ++tap) {
          const int64_t z = tap_position(depth_, image % depth_.output, tap);
          const int64_t source = (image / depth_.output * depth_.input + z) * plane;
          for (int64_t i = begin; i < end; ++i) {
            visit(z < 0 ? -1 : source + i, (image * plane + i) * depth_.kernel + tap);
          }
        }
      }
    });
  }

  Window window_;
  WindowAxis depth_;
  bool unfolds_ = false;
};

// x in that dtype, with its channels innermost.
Tensor dense_images(const Tensor& x, const Convolution& c, DType dtype) {
  if (c.channels_last) return row_major(x, dtype);
  if (x.dtype() == dtype) return channels_last(x);
  if (!is_channels_last(x)) return channels_last(row_major(x, dtype));
  Tensor wide = make_tensor({x.shape(), dtype}, x.device());
  allocate_channels_last(wide);
  copy(x, wide);
  return wide;
}

bool takes_bands(const Call& call, const Geometry& geometry, const Window& window) {
  return call.input(0).numel() > 0 && call.input(1).numel() > 0 && !geometry.unfolds() && is_depthwise(window) &&
         splits_into_bands(window);
}

// Whether the call is for the CPU's bfloat16 instructions.
bool takes_pairs(const Call& call, const Geometry& geometry) {
  return call.input(0).dtype() == DType::kBFloat16 && call.input(0).numel() > 0 && call.input(1).numel() > 0 &&
         !geometry.unfolds() && convolves_in_pairs(geometry.window());
}

template <class T>
Tensor dense_bias(const Call& call) {
  return call.input(2).defined() ? row_major(call.input(2), dtype_of<T>()) : Tensor();
}

template <class T>
const T* data_or_null(const Tensor& x) {
  return x.defined() ? data_of<T>(x) : nullptr;
}

// Each op fills `result`, which has memory, elements and the dtype T. Narrow floats first try `run_in_bands`, on the
// output itself, and then `run_in_pairs`, on a float32 result.
struct Forward {
  static constexpr bool kGivesImages = true;

  static bool run_in_bands(const Call& call, const Convolution& c, const Tensor& output) {
    const Geometry geometry(c, call.input(0), call.input(1), output);
    if (!takes_bands(call, geometry, geometry.window())) return false;
    half_depthwise_forward(geometry.window(), dense_images(call.input(0), c, output.dtype()),
                           data_of<float>(row_major(call.input(1), DType::kFloat32)),
                           data_or_null<float>(dense_bias<float>(call)), output);
    return true;
  }

  static bool run_in_pairs(const Call& call, const Convolution& c, const Tensor& result) {
    const Geometry geometry(c, call.input(0), call.input(1), result);
    if (!takes_pairs(call, geometry)) return false;
    paired_forward(geometry.window(), data_of<BFloat16>(dense_images(call.input(0), c, DType::kBFloat16)),
                   data_of<BFloat16>(row_major(call.input(1))), data_or_null<float>(dense_bias<float>(call)),
                   data_of<float>(result));
    return true;
  }

  template <class T>
  static void run(const Call& call, const Convolution& c, const Tensor& result) {
    const Tensor x = dense_images(call.input(0), c, dtype_of<T>());
    const Tensor weight = row_major(call.input(1), dtype_of<T>());
    const Tensor bias = dense_bias<T>(call);
    const Geometry geometry(c, x, weight, result);
    const Window& window = geometry.window();
    if (x.numel() == 0) {
      fill_pixels(output_pixels(window), window.out_channels, data_or_null<T>(bias), data_of<T>(result));
      return;
    }
    Scratch space;
    forward(window, geometry.unfold(data_of<T>(x), space), data_of<T>(weight), data_or_null<T>(bias),
            data_of<T>(result));
  }
};

struct Transpose {
  static constexpr bool kGivesImages = true;

  static bool run_in_bands(const Call& call, const Convolution& c, const Tensor& output) {
    const Geometry geometry(c, output, call.input(1), call.input(0));
    const Window back = reversed(geometry.window());
    if (back.height.stride != 1 || back.width.stride != 1 || !takes_bands(call, geometry, back)) return false;
    const int64_t taps = back.height.kernel * back.width.kernel;
    const Tensor mirrored = restride(row_major(call.input(1)), {back.groups, taps}, {taps, -1}, taps - 1);
    half_depthwise_forward(back, dense_images(call.input(0), c, output.dtype()),
                           data_of<float>(row_major(mirrored, DType::kFloat32)),
                           data_or_null<float>(dense_bias<float>(call)), output);
    return true;
  }

  static bool run_in_pairs(const Call& call, const Convolution& c, const Tensor& result) {
    const Geometry geometry(c, result, call.input(1), call.input(0));
    const Window& window = geometry.window();
    if (window.height.stride != 1 || window.width.stride != 1 || !takes_pairs(call, geometry)) return false;
    paired_input_grad(window, data_of<BFloat16>(dense_images(call.input(0), c, DType::kBFloat16)),
                      data_of<BFloat16>(row_major(call.input(1))), data_or_null<float>(dense_bias<float>(call)),
                      data_of<float>(result));
    return true;
  }

  template <class T>
  static void run(const Call& call, const Convolution& c, const Tensor& result) {
    const Tensor y = dense_images(call.input(0), c, dtype_of<T>());
    const Tensor weight = row_major(call.input(1), dtype_of<T>());
    const Tensor bias = dense_bias<T>(call);
    const Geometry geometry(c, result, weight, y);
    if (y.numel() > 0 && !geometry.unfolds()) {
      input_grad(geometry.window(), data_of<T>(y), data_of<T>(weight), data_or_null<T>(bias), data_of<T>(result));
      return;
    }
    const int64_t channels = result.dim(c.channel_axis());
    fill_pixels(result.numel() / channels, channels, data_or_null<T>(bias), data_of<T>(result));
    if (y.numel() == 0) return;
    const Scratch unfolded = geometry.unfolded_space<T>();
    input_grad(geometry.window(), data_of<T>(y), data_of<T>(weight), nullptr, unfolded.as<T>());
    geometry.add_folded(unfolded.as<T>(), data_of<T>(result));
  }
};

struct WeightGrad {
  static constexpr bool kGivesImages = false;

  static bool run_in_bands(const Call& call, const Convolution& c, const Tensor& output) {
    const Geometry geometry(c, call.input(0), output, call.input(1));
    if (!takes_bands(call, geometry, geometry.window())) return false;
    const Tensor wide = make_tensor({output.shape(), DType::kFloat32}, output.device());
    half_depthwise_weight_grad(geometry.window(), dense_images(call.input(0), c, output.dtype()),
                               dense_images(call.input(1), c, output.dtype()), allocate<float>(wide));
    copy(wide, output);
    return true;
  }

  static bool run_in_pairs(const Call& call, const Convolution& c, const Tensor& result) {
    const Geometry geometry(c, call.input(0), result, call.input(1));
    if (!takes_pairs(call, geometry)) return false;
    paired_weight_grad(geometry.window(), data_of<BFloat16>(dense_images(call.input(0), c, DType::kBFloat16)),
                       data_of<BFloat16>(dense_images(call.input(1), c, DType::kBFloat16)), data_of<float>(result));
    return true;
  }

  template <class T>
  static void run(const Call& call, const Convolution& c, const Tensor& result) {
    const Tensor x = dense_images(call.input(0), c, dtype_of<T>());
    const Tensor y = dense_images(call.input(1), c, dtype_of<T>());
    if (x.numel() == 0 || y.numel() == 0) {
      fill(result, 0);
      return;
    }
    const Geometry geometry(c, x, result, y);
    Scratch space;
    weight_grad(geometry.window(), geometry.unfold(data_of<T>(x), space), data_of<T>(y), data_of<T>(result));
  }
};

template <class Pass>
void run(const Call& call, Outputs outputs) {
  const auto& c = call.attrs<Convolution>();
  const Tensor& output = outputs[0];
  const bool private_layout = Pass::kGivesImages && !c.channels_last;
  attach_storage(output, private_layout);
  if (output.numel() == 0) return;
  if (output.dtype() == DType::kFloat64) {
    Pass::template run<double>(call, c, output);
    return;
  }
  if (output.dtype() == DType::kFloat32) {
    Pass::template run<float>(call, c, output);
    return;
  }
  if (Pass::run_in_bands(call, c, output)) return;
  const Tensor result = make_tensor({output.shape(), DType::kFloat32}, output.device());
  attach_storage(result, private_layout);
  if (!Pass::run_in_pairs(call, c, result)) Pass::template run<float>(call, c, result);
  copy(result, output);
}

constexpr Kernel kKernels[] = {
    {&kConvolution, run<Forward>},
    {&kConvolutionTranspose, run<Transpose>},
    for_training(Kernel{&kConvolutionWeightGrad, run<WeightGrad>}),
};

}  // namespace

Kernels convolution_kernels() { return kKernels; }

}  // namespace sampan::cpu
