#include <cmath>

#include "graph/apply.h"
#include "ops/resample.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/indexing.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/view.h"

namespace sampan {
namespace {

constexpr const char* kName = "interpolate";
constexpr double kLargestScale = 1 << 30;

Tensor as_real(Size size) { return ones({}, DType::kFloat64) * size; }

// How far the source moves for each step of the output. Choices are made by arithmetic, as sizes may be symbols.
Tensor step_along(const Shape& x, const Interpolation& options, int axis) {
  const Size input = x[axis + 2], output = options.size[axis];
  if (options.align_corners) return as_real((input - 1) * min(output - 1, Size(1))) / max(output - 1, Size(1));
  Tensor step = options.scales.empty() ? as_real(input) / output : as_real(1) / options.scales[axis];
  // Paddle reads a lone output of an image from its first pixel.
  if (x.size() == 4 && !options.antialias) step = step * min(output - 1, Size(1));
  Size change = 0;
  for (int i = 0; i < options.size.size(); ++i) {
    change += max(options.size[i], x[i + 2]) - min(options.size[i], x[i + 2]);
  }
  // It also copies an input whose sizes all stay, whatever the scales.
  return where(as_real(change) > 0, step, 1);
}

Tensor triangle(const Tensor& distance) { return maximum(1 - abs(distance), 0); }

// Keys' cubic convolution filter, whose slope at a distance of 1 is `slope`.
Tensor cubic(const Tensor& distance, double slope) {
  const Tensor d = minimum(abs(distance), 2);
  return where(d <= 1, ((slope + 2) * d - (slope + 3)) * d * d + 1, slope * (((d - 5) * d + 8) * d - 4));
}

// The source positions and weights of each output, both [taps, outputs].
struct Taps {
  Tensor positions;
  Tensor weights;
};

Tensor positions_from(const Tensor& first, Size count) { return first + unsqueeze(iota(count, first.dtype()), {1}); }

Taps plain_taps(const Tensor& outputs, const Tensor& step, const Interpolation& options) {
  const bool is_cubic = options.mode == SampleMode::kCubic;
  const bool aligns_edges = !options.align_corners && (is_cubic || options.align_mode == 0);
  const Tensor centers = aligns_edges ? (outputs + 0.5) * step - 0.5 : outputs * step;
  const Tensor positions = is_cubic ? positions_from(floor(centers) - 1, 4) : positions_from(floor(centers), 2);
  return {positions, is_cubic ? cubic(positions - centers, -0.75) : triangle(positions - centers)};
}

Taps antialiased_taps(const Tensor& outputs, const Tensor& step, Size input, const Interpolation& options) {
  const bool is_cubic = options.mode == SampleMode::kCubic;
  const int radius = is_cubic ? 2 : 1;
  const Size widest = ceil_div(input, max(outputs.size(0) - (options.align_corners ? 1 : 0), Size(1)));
  const Tensor centers = (outputs + 0.5) * step - 0.5, width = maximum(step, 1);
  const Tensor positions = positions_from(ceil(centers - radius * width), 2 * radius * widest + 1);
  const Tensor distances = (positions - centers) / width;
  const Tensor weights =
      where((positions >= 0) & (positions < input), is_cubic ? cubic(distances, -0.5) : triangle(distances), 0);
  const Tensor totals = sum(weights, {0});
  return {positions, weights / where(equal(totals, 0), 1, totals)};
}

// The positions are int64 and inside the image. The weights broadcast against what they pick; the nearest mode has
// none.
Taps taps_along(const Shape& x, const Interpolation& options, int axis, DType real) {
  const Tensor outputs = iota(options.size[axis - 2], real), step = cast(step_along(x, options, axis - 2), real);
  Taps taps;
  if (options.mode == SampleMode::kNearest) {
    taps.positions = outputs * step + (options.align_corners ? 0.5 : 0.0);
  } else {
    taps = options.antialias ? antialiased_taps(outputs, step, x[axis], options) : plain_taps(outputs, step, options);
    Shape spread = taps.weights.shape();
    spread.resize(x.size() + 1 - axis, 1);
    taps.weights = reshape(taps.weights, spread);
  }
  return {clip(cast(taps.positions, DType::kInt64), 0, x[axis] - 1), taps.weights};
}

DType weight_dtype(const Tensor& x, const Interpolation& options) {
  return x.dtype() == DType::kFloat64 && options.mode != SampleMode::kNearest ? DType::kFloat64 : DType::kFloat32;
}

Specs infer_interpolate(const Call& call) {
  const Shape& size = call.attrs<Interpolation>().size;
  Spec spec = call.input().spec();
  for (int axis = 2; axis < spec.shape.size(); ++axis) {
    check(!known_less(spec.shape[axis], 1), kName, "x is ", call.input().shape(), "; a spatial axis is empty");
    check(!known_less(size[axis - 2], 1), kName, "the output's size is ", size, "; each must be positive");
    spec.shape[axis] = size[axis - 2];
  }
  return {spec};
}

Tensors interpolate_body(const Call& call) {
  const auto& options = call.attrs<Interpolation>();
  const Tensor& x = call.input();
  const DType real = weight_dtype(x, options);
  Tensor y = options.mode == SampleMode::kNearest ? x : cast(x, real);
  // The last axis is the slowest to gather along, so it goes first, while an enlarged image is still small.
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    const auto [positions, weights] = taps_along(x.shape(), options, axis, real);
    y = index_select(y, positions, axis);
    if (weights.defined()) y = sum(y * weights, {axis});
  }
  return {cast(y, x.dtype())};
}

Tensors interpolate_grad_body(const Call& call) {
  const auto& options = call.attrs<Interpolation>();
  const Tensor& grad = call.input();
  Tensor y = cast(grad, widened(grad.dtype()));
  for (int axis = 2; axis < grad.rank(); ++axis) {
    const auto [positions, weights] = taps_along(options.source, options, axis, weight_dtype(grad, options));
    Shape shape = y.shape();
    shape[axis] = options.source[axis];
    y = index_add(zeros(shape, y.dtype()), positions, weights.defined() ? unsqueeze(y, {axis}) * weights : y, axis);
  }
  return {cast(y, grad.dtype())};
}

template <class List>
List for_each_axis(const char* name, List items, const Tensor& x) {
  const int axes = x.rank() - 2;
  check(axes >= 1 && axes <= 3, kName, "x is ", x.shape(), "; it needs a batch, channels and 1 to 3 spatial axes");
  check(items.size() == 1 || items.size() == axes, kName, name, " is ", items, " but x has ", axes, " spatial axes");
  const auto first = items[0];
  items.resize(axes, first);
  return items;
}

// A scale with a short binary fraction keeps a symbolic size in closed form. Any other has to round as a double does.
Size scaled_size(Size size, double scale) {
  check(scale > 0 && scale <= kLargestScale, kName, "scale_factor is ", scale, "; it must be above 0 and at most ",
        kLargestScale);
  for (int64_t divisor = 1; divisor <= 1024; divisor *= 2) {
    const double factor = scale * static_cast<double>(divisor);
    if (factor == std::floor(factor)) return size * static_cast<int64_t>(factor) / divisor;
  }
  if (!size.is_symbolic()) return Scalar(static_cast<double>(size.value()) * scale).integer();
  return to_sizes(cast(cast(from_sizes({size}), DType::kFloat64) * scale, DType::kInt64))[0];
}

}  // namespace

const Op kInterpolate{
    .name = kName,
    .infer = infer_interpolate,
    .body = interpolate_body,
    .vjp = [](const Backward& b) -> Grads {
      Interpolation options = b.attrs<Interpolation>();
      options.source = b.input_spec().shape;
      return {apply(kInterpolateGrad, {b.grad()}, options)};
    },
};

const Op kInterpolateGrad{
    .name = "interpolate_grad",
    .infer = [](const Call& call) -> Specs {
      return {Spec{call.attrs<Interpolation>().source, call.input().dtype()}};
    },
    .body = interpolate_grad_body,
    .vjp = [](const Backward& b) -> Grads { return {apply(kInterpolate, {b.grad()}, b.attrs<Interpolation>())}; },
};

Shape scaled_sizes(const Tensor& x, const SmallVector<double, 3>& scales) {
  Shape sizes;
  for (const double scale : for_each_axis("scale_factor", scales, x)) {
    sizes.push_back(scaled_size(x.size(sizes.size() + 2), scale));
  }
  return sizes;
}

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  const bool is_nearest = options.mode == SampleMode::kNearest;
  check_type(is_nearest || is_floating(x.dtype()) || is_integer(x.dtype()), kName, "x is ", x.dtype(),
             "; only the nearest mode takes that");
  check(options.size.empty() != options.scales.empty(), kName, "give exactly one of size and scale_factor");
  check(options.align_mode == 0 || options.align_mode == 1, kName, "align_mode is ", options.align_mode,
        "; it must be 0 or 1");
  check(!is_nearest || !options.antialias, kName, "antialias needs a linear or cubic mode");
  Interpolation interpolation{options};
  if (options.scales.empty()) {
    interpolation.size = for_each_axis("size", options.size, x);
  } else {
    interpolation.scales = for_each_axis("scale_factor", options.scales, x);
    interpolation.size = scaled_sizes(x, options.scales);
  }
  return apply(kInterpolate, {x}, interpolation);
}

}  // namespace sampan
