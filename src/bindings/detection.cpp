#include "sampan/ops/detection.h"

#include "bindings/bind.h"
#include "sampan/ops/decoding.h"

namespace sampan::python {

template <>
struct FromPython<float> {
  static float convert(nb::handle object, const char* op) {
    return static_cast<float>(from_python<double>(object, op));
  }
};

// A sequence of numbers, or one.
template <>
struct FromPython<std::vector<float>> {
  static std::vector<float> convert(nb::handle object, const char* op) {
    if (PySequence_Check(object.ptr()) == 0) return {from_python<float>(object, op)};
    std::vector<float> values;
    for (const nb::handle item : object) values.push_back(from_python<float>(item, op));
    return values;
  }
};

namespace {

using Floats = std::vector<float>;

void bind_choices(nb::module_& module) {
  bind(module, "viterbi", viterbi);
  bind(module, "nms", nms);
  bind(module, "multiclass_nms",
       [](const Tensor& boxes, const Tensor& scores, const OptionalTensor& counts, float score_threshold,
          int64_t nms_top_k, int64_t keep_top_k, float threshold, bool normalized, float eta, int64_t background) {
         return multiclass_nms(boxes, scores, counts, {score_threshold, nms_top_k, keep_top_k, background, normalized},
                               {threshold, eta});
       });
  bind(module, "matrix_nms",
       [](const Tensor& boxes, const Tensor& scores, float score_threshold, int64_t nms_top_k, int64_t keep_top_k,
          float post_threshold, bool gaussian, float sigma, int64_t background, bool normalized) {
         return matrix_nms(boxes, scores, {score_threshold, nms_top_k, keep_top_k, background, normalized},
                           {post_threshold, gaussian, sigma});
       });
  bind(module, "generate_proposals",
       [](const Tensor& scores, const Tensor& deltas, const Tensor& sizes, const Tensor& anchors,
          const Tensor& variances, int64_t before, int64_t after, float threshold, float min_size, float eta,
          bool pixel_offset) {
         return generate_proposals(scores, deltas, sizes, anchors, variances,
                                   {before, after, {threshold, eta}, min_size, pixel_offset});
       });
  bind(module, "distribute_fpn_proposals",
       [](const Tensor& boxes, const OptionalTensor& counts, int64_t low, int64_t high, int64_t level, int64_t scale,
          bool pixel_offset) {
         return distribute_fpn_proposals(boxes, counts, {low, high, level, scale, pixel_offset});
       });
}

void bind_boxes(nb::module_& module) {
  bind(module, "box_coder",
       [](const Tensor& priors, const OptionalTensor& variances, const Tensor& targets, bool decodes, bool normalized,
          int64_t axis) {
         return box_coder(priors, variances, targets, {decodes, normalized, axis});
       });
  bind(module, "prior_box",
       [](const Tensor& x, const Tensor& image, const Floats& min_sizes, const Floats& max_sizes, const Floats& ratios,
          const Floats& variances, bool flips, bool clips, const Floats& steps, float offset, bool min_max_order) {
         check(steps.size() == 2, "prior_box", "steps must have 2 numbers");
         return prior_box(
             x, image,
             {{{steps[0], steps[1]}, offset, variances}, min_sizes, max_sizes, ratios, flips, clips, min_max_order});
       });
  bind(module, "yolo_box",
       [](const Tensor& x, const Tensor& sizes, const Ints& anchors, int64_t classes, float threshold, int64_t ratio,
          bool clips, float scale, bool iou_aware, float iou_factor) {
         return yolo_box(x, sizes, {anchors, classes, threshold, ratio, clips, scale, iou_aware, iou_factor});
       });
}

template <auto kPool>
Tensor pool(const Tensor& x, const Tensor& boxes, const OptionalTensor& counts, const Ints& size, float scale,
            int64_t sampling_ratio, bool aligned) {
  check(size.size() == 1 || size.size() == 2, "output_size", size, " must be 1 or 2 integers");
  return kPool(x, boxes, counts, {size.front(), size.back(), scale, sampling_ratio, aligned});
}

}  // namespace

void bind_detection(nb::module_& module) {
  bind_choices(module);
  bind_boxes(module);
  bind(module, "roi_align", pool<roi_align>);
  bind(module, "roi_pool", pool<roi_pool>);
  bind(module, "psroi_pool", pool<psroi_pool>);
  bind(module, "deform_conv2d",
       [](const Tensor& x, const Tensor& offset, const Tensor& weight, const OptionalTensor& mask, const Ints& stride,
          const Ints& padding, const Ints& dilation, int64_t deformable_groups, int64_t groups) {
         return deform_conv2d(x, offset, weight, mask, {stride, padding, dilation, deformable_groups, groups});
       });
}

}  // namespace sampan::python
