#include "graph/apply.h"
#include "ops/detection.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/indexing.h"
#include "sampan/ops/view.h"

namespace sampan {
namespace {

constexpr int64_t kMaxSamplingRatio = 1024;

Spec pooled_spec(const char* name, const Call& call) {
  const auto& pooling = call.attrs<RoiPooling>();
  const auto& options = pooling.options;
  const Tensor &x = call.input(0), &boxes = call.input(1), &counts = call.input(2);
  check(x.rank() == 4, name, "x is ", x.shape(), "; it must be [images, channels, height, width]");
  check_boxes(name, boxes);
  check(may_equal(image_count(name, counts), x.size(0)), name, "x is ", x.shape(),
        ", and there are counts of boxes for ", image_count(name, counts), " images");
  check(options.height > 0 && options.width > 0, name, "the output size is ", Ints{options.height, options.width},
        "; it must be positive");
  check(options.spatial_scale > 0, name, "spatial_scale is ", options.spatial_scale, "; it must be positive");
  check(options.sampling_ratio <= kMaxSamplingRatio, name, "sampling_ratio is ", options.sampling_ratio, "; it may be ",
        kMaxSamplingRatio, " at most");
  const Size share = pooling.position_sensitive ? Size(options.height) * options.width : 1;
  check(may_equal(x.size(1) % share, 0), name, "x is ", x.shape(), "; its channels must be a multiple of the ", share,
        " bins");
  return {{boxes.size(0), x.size(1) / share, options.height, options.width}, x.dtype()};
}

// Applies `op` to the gradient, over the same boxes.
Grads adjoint(const Op& op, const Backward& b) {
  RoiPooling pooling = b.attrs<RoiPooling>();
  if (&op == &kRoiSpread) pooling.shape = b.input_spec().shape;
  return {apply(op, {b.grad(), b.input(1), b.input(2)}, pooling)};
}

Tensor pool(const char* name, const Op& op, const Tensor& x, const Tensor& boxes, const Tensor& counts,
            const RoiPooling& pooling) {
  common_float(name, {x, boxes});
  const DType dtype = widened(x.dtype());
  const Tensor fixed_boxes = boxes.stop_gradient() ? boxes : stop_gradient(boxes);
  return cast(apply(op, {cast(x, dtype), cast(fixed_boxes, dtype), counts}, pooling), x.dtype());
}

}  // namespace

const Op kRoiAverage{
    .name = "roi_average",
    .infer = [](const Call& call) -> Specs {
      return {pooled_spec(call.attrs<RoiPooling>().position_sensitive ? "psroi_pool" : "roi_align", call)};
    },
    .saves = kInputs,
    .vjp = [](const Backward& b) { return adjoint(kRoiSpread, b); },
};

const Op kRoiSpread{
    .name = "roi_spread",
    .infer = [](const Call& call) -> Specs {
      return {Spec{call.attrs<RoiPooling>().shape, call.input().dtype()}};
    },
    .saves = kInputs,
    .vjp = [](const Backward& b) { return adjoint(kRoiAverage, b); },
};

const Op kRoiMax{
    .name = "roi_pool",
    .infer = [](const Call& call) -> Specs {
      const Spec values = pooled_spec("roi_pool", call);
      return {values, {values.shape, DType::kInt64}};
    },
    .saves = kOutputs,
    .vjp = [](const Backward& b) -> Grads {
      // The position -1 of an empty bin is a spare element.
      const Spec& x = b.input_spec();
      const Tensor sums = index_add(zeros({element_count(x.shape) + 1}, x.dtype), b.output(1), b.grad());
      return {reshape(slice(sums, 0, 0, -1), x.shape)};
    },
};

Tensor roi_align(const Tensor& x, const Tensor& boxes, const Tensor& counts, const RoiOptions& options) {
  return pool("roi_align", kRoiAverage, x, boxes, counts, {options});
}

Tensor roi_pool(const Tensor& x, const Tensor& boxes, const Tensor& counts, const RoiOptions& options) {
  return pool("roi_pool", kRoiMax, x, boxes, counts, {options});
}

Tensor psroi_pool(const Tensor& x, const Tensor& boxes, const Tensor& counts, const RoiOptions& options) {
  return pool("psroi_pool", kRoiAverage, x, boxes, counts, {.options = options, .position_sensitive = true});
}

}  // namespace sampan
