#include <vector>

#include "graph/apply.h"
#include "ops/resample.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/indexing.h"
#include "sampan/ops/view.h"

namespace sampan {
namespace {

constexpr const char* kName = "grid_sample";

Tensor to_pixels(const Tensor& point, Size size, const GridSampleOptions& options) {
  const Size extent = options.align_corners ? size - 1 : size;
  Tensor distance = (point + 1) * 0.5 * extent;
  if (options.padding == GridPadding::kReflection) {
    const Size mirror = max(extent, Size(1));
    distance = mirror - abs(remainder(distance, 2 * mirror) - mirror);
  }
  const Tensor pixels = options.align_corners ? distance : distance - 0.5;
  return options.padding == GridPadding::kZeros ? pixels : clip(pixels, 0, size - 1);
}

// One of the pixels that each point reads: along one axis, or along all that have been combined.
struct Neighbour {
  Tensor index;
  Tensor inside;
  Tensor weight;
};

std::vector<Neighbour> neighbours(const Tensor& pixels, Size size, SampleMode mode) {
  const auto at = [size](const Tensor& position, const Tensor& weight) {
    return Neighbour{clip(cast(position, DType::kInt64), 0, size - 1), (position >= 0) & (position < size), weight};
  };
  // The weight is 1, or NaN for a NaN point, and gives the grid its zero gradient.
  if (mode == SampleMode::kNearest) return {at(round(pixels), clip(pixels, 0, 1) * 0 + 1)};
  const Tensor below = stop_gradient(floor(pixels)), fraction = pixels - below;
  return {at(below, 1 - fraction), at(below + 1, fraction)};
}

std::vector<Neighbour> combined(const std::vector<Neighbour>& outer, const std::vector<Neighbour>& inner, Size size) {
  std::vector<Neighbour> corners;
  for (const Neighbour& a : outer) {
    for (const Neighbour& b : inner)
      corners.push_back({a.index * size + b.index, a.inside & b.inside, a.weight * b.weight});
  }
  return corners;
}

Specs infer_grid_sample(const Call& call) {
  Spec spec = call.input().spec();
  const Shape& grid = call.input(1).shape();
  check(may_equal(grid[0], spec.shape[0]) && may_equal(grid.back(), grid.size() - 2), kName, "x is ", spec.shape,
        " and grid is ", grid, "; grid needs x's batch size, and a last size of ", grid.size() - 2);
  for (int axis = 2; axis < spec.shape.size(); ++axis) {
    check(!known_less(spec.shape[axis], 1), kName, "x is ", call.input().shape(), "; a spatial axis is empty");
    spec.shape[axis] = grid[axis - 1];
  }
  return {spec};
}

Tensors grid_sample_body(const Call& call) {
  const auto& options = call.attrs<GridSampleOptions>();
  const Tensor& x = call.input();
  const Tensor& grid = call.input(1);
  const DType real = widened(promote(x.dtype(), grid.dtype()));
  const Tensor points = unsqueeze(flatten(cast(grid, real), 1, -2), {1});
  const Tensor planes = flatten(cast(x, real), 2);

  std::vector<Neighbour> corners;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Size size = x.size(axis);
    const auto along = neighbours(to_pixels(select(points, 3, x.rank() - 1 - axis), size, options), size, options.mode);
    corners = corners.empty() ? along : combined(corners, along, size);
  }
  Tensor y;
  for (const Neighbour& corner : corners) {
    const Tensor values = take_along_axis(planes, corner.index, 2);
    const Tensor term = where(corner.inside, values, 0) * corner.weight;
    y = y.defined() ? y + term : term;
  }
  return {cast(reshape(y, infer_grid_sample(call)[0].shape), x.dtype())};
}

}  // namespace

const Op kGridSample{
    .name = kName,
    .traits = kStatistics,
    .infer = infer_grid_sample,
    .body = grid_sample_body,
    .vjp = [](const Backward& b) -> Grads {
      const Tensor inputs[] = {b.input(0), b.input(1), b.grad()};
      return apply_all(kGridSampleGrad, inputs, b.attributes());
    },
};

const Op kGridSampleGrad{
    .name = "grid_sample_grad",
    .infer = [](const Call& call) -> Specs {
      return {call.input(0).spec(), call.input(1).spec()};
    },
};

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
  check_type(is_floating(x.dtype()) && is_floating(grid.dtype()), kName, "x is ", x.dtype(), " and grid is ",
             grid.dtype(), "; both must be floating");
  const int axes = x.rank() - 2;
  check(axes >= 1 && axes <= 3, kName, "x is ", x.shape(), "; it needs a batch, channels and 1 to 3 spatial axes");
  check(grid.rank() == x.rank(), kName, "x is ", x.shape(), " and grid is ", grid.shape(), "; grid needs x's rank");
  check(options.mode != SampleMode::kCubic, kName, "mode must be bilinear or nearest");
  return apply(kGridSample, {x, grid}, options);
}

}  // namespace sampan
