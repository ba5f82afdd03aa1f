#include <algorithm>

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

constexpr int64_t kGrain = 1 << 15;

int64_t input_pixels(const Window& window) { return window.batch * window.height.input * window.width.input; }
int64_t output_pixels(const Window& window) { return window.batch * window.height.output * window.width.output; }

template <class T>
void fill_pixels(int64_t pixels, int64_t channels, const T* bias, T* to) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel, to += channels) {
    for (int64_t channel = 0; channel < channels; ++channel) to[channel] = bias != nullptr ? bias[channel] : T(0);
  }
}

// The position that an output's tap reads, or -1 in the padding.
int64_t tap_position(const WindowAxis& axis, int64_t output, int64_t tap) {
  const int64_t position = output * axis.stride - axis.pad + tap * axis.dilation;
  return position >= 0 && position < axis.input ? position : -1;
}

// Calls `term(x index, weight index, y index)` for each product. Tasks take a range of output channels, or else of
// images, so that no two of them add to the same element.
template <class Term>
void for_each_product(const Window& window, bool split_images, Term term) {
  const WindowAxis& height = window.height;
  const WindowAxis& width = window.width;
  const int64_t inputs = window.in_channels / window.groups;
  const int64_t outputs = window.out_channels / window.groups;
  const int64_t taps = height.kernel * width.kernel;
  const int64_t area = height.output * width.output;
  const int64_t count = split_images ? window.batch : window.out_channels;
  const int64_t work = output_pixels(window) * window.out_channels * inputs * taps / count;
  parallel_for(count, 1 + kGrain / work, [&](int64_t begin, int64_t end) {
    const int64_t last_pixel = (split_images ? end : window.batch) * area;
    for (int64_t pixel = split_images ? begin * area : 0; pixel < last_pixel; ++pixel) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t row = tap_position(height, pixel % area / width.output, tap / width.kernel);
        const int64_t column = tap_position(width, pixel % width.output, tap % width.kernel);
        if (row < 0 || column < 0) continue;
        const int64_t source = ((pixel / area * height.input + row) * width.input + column) * window.in_channels;
        for (int64_t o = split_images ? 0 : begin; o < (split_images ? window.out_channels : end); ++o) {
          const int64_t first = source + o / outputs * inputs;
          for (int64_t i = 0; i < inputs; ++i) {
            term(first + i, (o * inputs + i) * taps + tap, pixel * window.out_channels + o);
          }
        }
      }
    }
  });
}

void forward(const Window& window, const double* x, const double* weight, const double* bias, double* y) {
  fill_pixels(output_pixels(window), window.out_channels, bias, y);
  for_each_product(window, false, [=](int64_t i, int64_t w, int64_t o) { y[o] += x[i] * weight[w]; });
}

void input_grad(const Window& window, const double* y, const double* weight, const double* bias, double* x) {
  fill_pixels(input_pixels(window), window.in_channels, bias, x);
  for_each_product(window, true, [=](int64_t i, int64_t w, int64_t o) { x[i] += y[o] * weight[w]; });
}

void weight_grad(const Window& window, const double* x, const double* y, double* weight) {
  const int64_t filter = window.in_channels / window.groups * window.height.kernel * window.width.kernel;
  std::fill_n(weight, window.out_channels * filter, 0.0);
  for_each_product(window, false, [=](int64_t i, int64_t w, int64_t o) { weight[w] += x[i] * y[o]; });
}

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

// x in T, with its channels innermost.
template <class T>
Tensor dense_images(const Tensor& x, const Convolution& c) {
  return c.channels_last ? row_major(x, dtype_of<T>())
                         : channels_last(x.dtype() == dtype_of<T>() ? x : row_major(x, dtype_of<T>()));
}

template <class T>
Tensor dense_bias(const Call& call) {
  return call.input(2).defined() ? row_major(call.input(2), dtype_of<T>()) : Tensor();
}

template <class T>
const T* data_or_null(const Tensor& x) {
  return x.defined() ? data_of<T>(x) : nullptr;
}

// Each op fills `result`, which has memory, elements and the dtype T.
struct Forward {
  static constexpr bool kGivesImages = true;

  template <class T>
  static void run(const Call& call, const Convolution& c, const Tensor& result) {
    const Tensor x = dense_images<T>(call.input(0), c);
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

  template <class T>
  static void run(const Call& call, const Convolution& c, const Tensor& result) {
    const Tensor y = dense_images<T>(call.input(0), c);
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

  template <class T>
  static void run(const Call& call, const Convolution& c, const Tensor& result) {
    const Tensor x = dense_images<T>(call.input(0), c);
    const Tensor y = dense_images<T>(call.input(1), c);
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
  const Tensor result =
      output.dtype() == DType::kFloat32 ? output : make_tensor({output.shape(), DType::kFloat32}, output.device());
  if (!result.is(output)) attach_storage(result, private_layout);
  Pass::template run<float>(call, c, result);
  if (!result.is(output)) copy(result, output);
}

constexpr Kernel kKernels[] = {
    {&kConvolution, run<Forward>},
    {&kConvolutionTranspose, run<Transpose>},
    for_training(Kernel{&kConvolutionWeightGrad, run<WeightGrad>}),
};

}  // namespace

Kernels convolution_kernels() { return kKernels; }

}  // namespace sampan::cpu
