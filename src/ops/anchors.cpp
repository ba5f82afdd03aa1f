// Boxes around the cells of a feature map. A point or an extent is a last axis of 2, across and then down.
#include <algorithm>
#include <cmath>

#include "graph/apply.h"
#include "ops/detection.h"
#include "ops/widening.h"
#include "sampan/autograd.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/movement.h"

namespace sampan {
namespace {

constexpr int64_t kMaxChoices = 64;
constexpr int64_t kMaxDensity = 32;

DType working_dtype(const Tensor& x) { return widened(x.dtype()); }

// In rows of `width`, with the dtype that x is computed in.
Tensor table(const std::vector<double>& values, int64_t width, const Tensor& x) {
  return cast(from_vector(values, {std::ssize(values) / width, width}), working_dtype(x));
}

Tensor extent_of(const Tensor& image, DType dtype) { return cast(from_sizes({image.size(3), image.size(2)}), dtype); }

// The column and row of each cell, [height, width, 2].
Tensor cells_of(const Tensor& x) {
  const Shape plane{x.size(2), x.size(3)};
  const Tensor across = iota(plane[1], working_dtype(x)), down = unsqueeze(iota(plane[0], working_dtype(x)), {1});
  return stack({broadcast_to(across, plane), broadcast_to(down, plane)}, 2);
}

Tensor step_of(const Tensor& x, const Tensor& image, const PriorGrid& grid) {
  if (grid.step[0] != 0 && grid.step[1] != 0) return table({grid.step[0], grid.step[1]}, 2, x);
  return extent_of(image, working_dtype(x)) / extent_of(x, working_dtype(x));
}

Tensors with_variances(const Tensor& boxes, const PriorGrid& grid, const Tensor& x) {
  const Tensor variances = table({grid.variances.begin(), grid.variances.end()}, 4, x);
  return {cast(boxes, x.dtype()), expand(cast(variances, x.dtype()), boxes.shape())};
}

void check_image(const char* op, const Tensor& x) {
  check(x.rank() == 4, op, "an input is ", x.shape(), "; it must be [images, channels, height, width]");
}

void check_priors(const char* op, const Tensor& x, const PriorGrid& grid, const std::vector<float>& sizes,
                  const std::vector<float>& aspect_ratios) {
  common_float(op, {x});
  check_image(op, x);
  check(grid.variances.size() == 4, op, "there are ", grid.variances.size(), " variances; there must be 4");
  check(!sizes.empty() && std::ssize(sizes) <= kMaxChoices && std::ssize(aspect_ratios) <= kMaxChoices, op,
        "there are ", sizes.size(), " sizes and ", aspect_ratios.size(), " aspect ratios; there must be a size, and ",
        kMaxChoices, " at most of each");
}

// Those other than 1, each once.
std::vector<double> oblong_ratios(const PriorOptions& options) {
  constexpr double kSame = 1e-6;
  std::vector<double> ratios{1};
  for (const double ratio : options.aspect_ratios) {
    if (std::ranges::any_of(ratios, [&](double other) { return std::abs(ratio - other) < kSame; })) continue;
    ratios.push_back(ratio);
    if (options.flip) ratios.push_back(1 / ratio);
  }
  return {ratios.begin() + 1, ratios.end()};
}

std::vector<double> prior_extents(const PriorOptions& options) {
  std::vector<double> extents;
  const auto add = [&](double side, double ratio) {
    extents.insert(extents.end(), {side * std::sqrt(ratio), side / std::sqrt(ratio)});
  };
  for (size_t i = 0; i < options.min_sizes.size(); ++i) {
    const double side = options.min_sizes[i];
    const bool has_large = !options.max_sizes.empty();
    add(side, 1);
    if (has_large && options.min_max_aspect_ratios_order) add(std::sqrt(side * options.max_sizes[i]), 1);
    for (const double ratio : oblong_ratios(options)) add(side, ratio);
    if (has_large && !options.min_max_aspect_ratios_order) add(std::sqrt(side * options.max_sizes[i]), 1);
  }
  return extents;
}

Tensors prior_box_body(const Call& call) {
  const auto& options = call.attrs<PriorOptions>();
  const Tensor &x = call.input(0), &image = call.input(1);
  const DType dtype = working_dtype(x);
  const Tensor step = flatten(step_of(x, image, options.grid)), whole = extent_of(image, dtype);
  const Tensor halves = table(prior_extents(options), 2, x) / 2;
  // Each axis by itself, as [cells, priors, 2], for the low and the high edge.
  const auto edges = [&](int axis) {
    const Tensor centres = (iota(x.size(3 - axis), dtype) + options.grid.offset) * select(step, 0, axis);
    const Tensor half = select(halves, 1, axis);
    return (unsqueeze(centres, {1, 2}) + stack({-half, half}, 1)) / select(whole, 0, axis);
  };
  const Tensor across = edges(0), down = edges(1);
  const Tensor boxes = reshape(stack({across, zeros_like(across)}, 3), {x.size(3), halves.size(0), 4}) +
                       reshape(stack({zeros_like(down), down}, 3), {x.size(2), 1, halves.size(0), 4});
  return with_variances(options.clip ? clip(boxes, 0, 1) : boxes, options.grid, x);
}

Tensors yolo_box_body(const Call& call) {
  const GradMode no_history(false);
  const auto& options = call.attrs<YoloOptions>();
  const Tensor x = widen(call.input());
  const Size batch = x.size(0), anchors = options.anchors.size() / 2, height = x.size(2), width = x.size(3);
  const Tensor channels = slice(x, 1, options.iou_aware ? anchors : 0, Range::kEnd);
  const Tensor fields = move_axis(reshape(channels, {batch, anchors, Size(options.classes) + 5, height, width}), 2, 4);

  Tensor confidence = sigmoid(slice(fields, 4, 4, 5));
  if (options.iou_aware) {
    const Tensor overlap = sigmoid(unsqueeze(slice(x, 1, 0, anchors), {4}));
    confidence = pow(confidence, 1.0 - options.iou_aware_factor) * pow(overlap, options.iou_aware_factor);
  }

  const Tensor image = reshape(flip(cast(call.input(1), x.dtype()), {1}), {batch, 1, 1, 1, 2});
  const Tensor grid = extent_of(x, x.dtype());
  const Tensor sides = reshape(table({options.anchors.begin(), options.anchors.end()}, 2, x), {anchors, 1, 1, 2});
  const Tensor within = scale(sigmoid(slice(fields, 4, 0, 2)), options.scale_x_y, (1.0 - options.scale_x_y) / 2);
  const Tensor centres = (cells_of(x) + within) * image / grid;
  const Tensor halves = exp(slice(fields, 4, 2, 4)) * sides * image / (grid * options.downsample_ratio * 2);
  const Tensor low = centres - halves, high = centres + halves;
  const Tensor boxes = options.clip ? concat({maximum(low, 0), minimum(high, image - 1)}, 4) : concat({low, high}, 4);

  const Tensor doubtful = confidence < options.confidence_threshold;
  const Tensor scores = sigmoid(slice(fields, 4, 5, Range::kEnd)) * where(doubtful, 0, confidence);
  const auto listed = [&](const Tensor& y) { return cast(flatten(y, 1, 3), call.input().dtype()); };
  return {listed(where(doubtful, 0, boxes)), listed(scores)};
}

}  // namespace

const Op kPriorBox{.name = "prior_box", .traits = kConstant, .body = prior_box_body};
const Op kYoloBox{.name = "yolo_box", .traits = kConstant, .body = yolo_box_body};

Tensors prior_box(const Tensor& x, const Tensor& image, const PriorOptions& options) {
  check_priors(kPriorBox.name, x, options.grid, options.min_sizes, options.aspect_ratios);
  check_image(kPriorBox.name, image);
  check(options.max_sizes.empty() || options.max_sizes.size() == options.min_sizes.size(), kPriorBox.name, "there are ",
        options.min_sizes.size(), " minimum sizes and ", options.max_sizes.size(), " maximum ones");
  return apply_all(kPriorBox, {x, image}, options);
}

Tensors density_prior_box(const Tensor& x, const Tensor& image, const PriorGrid& grid, const std::vector<float>& sizes,
                          const std::vector<float>& aspect_ratios, const Ints& densities, bool clips) {
  constexpr const char* kName = "density_prior_box";
  check_priors(kName, x, grid, sizes, aspect_ratios);
  check_image(kName, image);
  const auto is_usable = [](int64_t density) { return density >= 1 && density <= kMaxDensity; };
  check(densities.size() == std::ssize(sizes) && std::ranges::all_of(densities, is_usable), kName, "the densities are ",
        densities, "; each of the ", sizes.size(), " sizes needs one from 1 to ", kMaxDensity);
  // Each prior's density, its place among the density² that share a cell, and its extent.
  std::vector<double> shares, places, extents;
  for (int i = 0; i < densities.size(); ++i) {
    const double side = sizes[static_cast<size_t>(i)], density = static_cast<double>(densities[i]);
    for (const double ratio : aspect_ratios) {
      for (int place = 0; place < densities[i] * densities[i]; ++place) {
        shares.push_back(density);
        places.insert(places.end(), {std::fmod(place, density) + 0.5, std::floor(place / density) + 0.5});
        extents.insert(extents.end(), {side * std::sqrt(ratio), side / std::sqrt(ratio)});
      }
    }
  }
  const Tensor step = step_of(x, image, grid), cell = floor((select(step, -1, 0) + select(step, -1, 1)) / 2);
  const Tensor shifts = floor(cell / table(shares, 1, x)) * table(places, 2, x) - cell / 2;
  const Tensor centres = unsqueeze((cells_of(x) + grid.offset) * step, {2}) + shifts;
  const Tensor halves = table(extents, 2, x) / 2, whole = extent_of(image, working_dtype(x));
  const Tensor boxes = concat({maximum((centres - halves) / whole, 0), minimum((centres + halves) / whole, 1)}, 3);
  return with_variances(clips ? clip(boxes, 0, 1) : boxes, grid, x);
}

Tensors anchor_generator(const Tensor& x, const PriorGrid& grid, const std::vector<float>& sizes,
                         const std::vector<float>& aspect_ratios) {
  check_priors("anchor_generator", x, grid, sizes, aspect_ratios);
  const auto [across, down] = grid.step;
  std::vector<double> extents;
  for (const float ratio : aspect_ratios) {
    const float width = std::round(std::sqrt(across * down / ratio)), height = std::round(width * ratio);
    for (const float side : sizes) extents.insert(extents.end(), {side / across * width, side / down * height});
  }
  const Tensor step = table({across, down}, 2, x), halves = (table(extents, 2, x) - 1) / 2;
  const Tensor centres = unsqueeze(cells_of(x) * step + (step - 1) * grid.offset, {2});
  return with_variances(concat({centres - halves, centres + halves}, 3), grid, x);
}

Tensors yolo_box(const Tensor& x, const Tensor& image_sizes, const YoloOptions& options) {
  const char* name = kYoloBox.name;
  common_float(name, {x});
  check_image(name, x);
  check(!options.anchors.empty() && options.anchors.size() % 2 == 0, name, "the anchors are ", options.anchors,
        "; they must be pairs of a width and a height");
  check(options.classes > 0 && options.downsample_ratio > 0, name, "class_num is ", options.classes,
        " and downsample_ratio is ", options.downsample_ratio, "; both must be positive");
  const Size channels = (Size(options.classes) + (options.iou_aware ? 6 : 5)) * (options.anchors.size() / 2);
  check(may_equal(x.size(1), channels), name, "x is ", x.shape(), "; for these anchors and classes it needs ", channels,
        " channels");
  check(may_equal(image_sizes.shape(), {x.size(0), 2}), name, "the image sizes are ", image_sizes.shape(),
        "; they must be ", Shape{x.size(0), 2});
  return apply_all(kYoloBox, {x, image_sizes}, options);
}

}  // namespace sampan
