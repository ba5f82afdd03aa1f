// Arithmetic on boxes. A point or an extent is a last axis of 2, across and then down.
#include "graph/apply.h"
#include "ops/detection.h"
#include "ops/widening.h"
#include "sampan/autograd.h"
#include "sampan/ops/movement.h"
#include "sampan/ops/rearrange.h"

namespace sampan {
namespace {

Tensor first_pair(const Tensor& boxes) { return slice(boxes, -1, 0, 2); }
Tensor second_pair(const Tensor& boxes) { return slice(boxes, -1, 2, 4); }
Tensor extent_of(const Tensor& boxes, int margin) { return second_pair(boxes) - first_pair(boxes) + margin; }
Tensor area_of(const Tensor& extent) { return select(extent, -1, 0) * select(extent, -1, 1); }

Tensors code_boxes(const Call& call) {
  if (is_narrow_float(call.input().dtype())) return run_widened(call);
  const GradMode no_history(false);
  const auto& coding = call.attrs<BoxCoding>();
  const int margin = coding.normalized ? 0 : 1;
  const auto lined_up = [&](const Tensor& x) { return unsqueeze(x, {coding.decodes ? coding.axis : 0}); };
  const Tensor priors = lined_up(call.input(0)), &variances = call.input(1), &targets = call.input(2);
  const Tensor extent = extent_of(priors, margin), centre = first_pair(priors) + extent / 2;
  if (coding.decodes) {
    const Tensor deltas = variances.defined() ? targets * lined_up(variances) : targets;
    const Tensor middle = first_pair(deltas) * extent + centre, half = exp(second_pair(deltas)) * extent / 2;
    return {concat({middle - half, middle + half - margin}, 2)};
  }
  const Tensor boxes = unsqueeze(targets, {1}), middle = (first_pair(boxes) + second_pair(boxes)) / 2;
  const Tensor deltas = concat({(middle - centre) / extent, log(abs(extent_of(boxes, margin) / extent))}, 2);
  return {variances.defined() ? deltas / variances : deltas};
}

}  // namespace

const Op kBoxCoder{.name = "box_coder", .traits = kConstant, .body = code_boxes};

DType common_float(const char* op, std::initializer_list<Tensor> tensors) {
  DType dtype = tensors.begin()->dtype();
  for (const Tensor& x : tensors) {
    if (!x.defined()) continue;
    check_type(is_floating(x.dtype()), op, "a tensor of shape ", x.shape(), " is ", x.dtype(), "; it must be floating");
    dtype = promote(dtype, x.dtype());
  }
  return dtype;
}

void check_boxes(const char* op, const Tensor& boxes) {
  check(boxes.rank() == 2 && may_equal(boxes.size(1), 4), op, "the boxes are ", boxes.shape(),
        "; they must be [boxes, 4]");
}

Size image_count(const char* op, const Tensor& counts) {
  if (!counts.defined()) return 1;
  check_type(is_integer(counts.dtype()), op, "the counts of boxes are ", counts.dtype(), "; they must be integers");
  check(counts.rank() <= 1, op, "the counts of boxes are ", counts.shape(), "; they must be [images]");
  return element_count(counts.shape());
}

Tensor box_coder(const Tensor& priors, const Tensor& variances, const Tensor& targets, const BoxCoding& coding) {
  const char* name = kBoxCoder.name;
  const DType dtype = common_float(name, {priors, variances, targets});
  check_boxes(name, priors);
  check(coding.axis == 0 || coding.axis == 1, name, "axis is ", coding.axis, "; it must be 0 or 1");
  if (coding.decodes) {
    check(targets.rank() == 3 && may_equal(targets.size(2), 4) &&
              may_equal(targets.size(1 - coding.axis), priors.size(0)),
          name, "the targets are ", targets.shape(), " and the priors ", priors.shape(), "; the targets must be ",
          coding.axis == 0 ? "[any, priors, 4]" : "[priors, any, 4]");
  } else {
    check_boxes(name, targets);
  }
  Tensor each_variance;
  if (variances.defined()) {
    check(may_equal(variances.shape(), priors.shape()) || may_equal(variances.shape(), {4}), name, "the variances are ",
          variances.shape(), "; they must be [4] or ", priors.shape());
    each_variance = broadcast_to(cast(variances, dtype), priors.shape());
  }
  return apply(kBoxCoder, {cast(priors, dtype), each_variance, cast(targets, dtype)}, coding);
}

Tensor box_clip(const Tensor& boxes, const Tensor& images, const Tensor& counts) {
  constexpr const char* kName = "box_clip";
  const DType dtype = common_float(kName, {boxes, images});
  check(boxes.rank() >= 2 && may_equal(boxes.size(-1) % 4, 0), kName, "the boxes are ", boxes.shape(),
        "; they must be [boxes, ..., 4]");
  check(images.rank() == 2 && may_equal(images.size(1), 3), kName, "the images are ", images.shape(),
        "; they must be [images, 3]");
  const GradMode no_history(false);
  Tensor last = flip(floor(first_pair(images) / slice(images, 1, 2, 3) + 0.5), {1}) - 1;
  if (counts.defined()) last = repeat_interleave(last, counts, 0);
  const Size points = element_count(Shape(boxes.shape().begin() + 1, boxes.shape().end())) / 2;
  const Tensor inside = maximum(minimum(reshape(boxes, {boxes.size(0), points, 2}), unsqueeze(last, {1})), 0);
  return cast(reshape(inside, boxes.shape()), dtype);
}

Tensor iou_similarity(const Tensor& x, const Tensor& y, bool normalized) {
  constexpr const char* kName = "iou_similarity";
  constexpr double kLeastUnion = 1e-10;
  const DType dtype = common_float(kName, {x, y});
  check_boxes(kName, x);
  check_boxes(kName, y);
  const GradMode no_history(false);
  const int margin = normalized ? 0 : 1;
  const Tensor a = unsqueeze(widen(x), {1}), b = widen(y);
  const Tensor extent = minimum(second_pair(a), second_pair(b)) - maximum(first_pair(a), first_pair(b)) + margin;
  const Tensor shared = area_of(maximum(extent, 0));
  return cast(shared / (area_of(extent_of(a, margin)) + area_of(extent_of(b, margin)) - shared + kLeastUnion), dtype);
}

}  // namespace sampan
