// Boxes, suppression, RoI pooling and deformable convolution.
#include "formats/import_rule.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/detection.h"
#include "sampan/ops/movement.h"

namespace sampan::formats {
namespace {

float single(const Use& op, std::string_view attribute) { return static_cast<float>(op.real(attribute)); }

std::vector<float> singles(const Use& op, std::string_view attribute) {
  std::vector<float> values;
  for (const Scalar& number : op.numbers(attribute)) values.push_back(static_cast<float>(number.real()));
  return values;
}

// Old models have no operand for the counts of boxes, and go by offsets. See NOTE [Ragged data].
Tensor counts_of(const Use& op, const Tensor& boxes) {
  return op.offsets().has(boxes) ? lengths_of_offsets(op.offsets().of(boxes).back()) : Tensor();
}

Tensor counts_of(const Use& op, int boxes, int counts) {
  return op.has(counts) ? op.input(counts) : counts_of(op, op.input(boxes));
}

void give_offsets(const Use& op, const Tensor& rows, const Tensor& counts) {
  if (op.flag("ragged")) op.offsets().attach(rows, {offsets_of_lengths(counts)});
}

// Of three results, of which the last counts the rows of the others.
Tensors with_counted_rows(const Use& op, Tensors results) {
  give_offsets(op, results[0], results[2]);
  give_offsets(op, results[1], results[2]);
  return results;
}

DetectionOptions detection_options(const Use& op) {
  return {.score_threshold = single(op, "score_threshold"),
          .nms_top_k = op.integer("nms_top_k"),
          .keep_top_k = op.integer("keep_top_k"),
          .background_label = op.integer("background_label"),
          .normalized = op.flag("normalized")};
}

Tensors import_multiclass_nms(const Use& op) {
  const Tensor counts = op.input(1).rank() == 2 ? counts_of(op, 0, 2) : Tensor();
  return with_counted_rows(op, multiclass_nms(op.input(0), op.input(1), counts, detection_options(op),
                                              {single(op, "nms_threshold"), single(op, "nms_eta")}));
}

// When it finds nothing in the whole batch, the first version gives [[-1]] as one sequence.
Tensor first_multiclass_nms(const Use& op) {
  const Tensors found = import_multiclass_nms(op);
  const Size rows = found[0].size(0), width = found[0].size(1), images = found[2].size(0), none = 1 - min(rows, 1);
  const Tensor numbers = concat({flatten(found[0]), full({none}, -1, found[0].dtype())});
  Tensor result = reshape(numbers, {rows + none, width - none * (width - 1)});
  const Tensor offsets = slice(offsets_of_lengths(found[2]), 0, 0, images + 1 - none * images);
  op.offsets().attach(result, {concat({offsets, ones({none}, DType::kInt64)})});
  return result;
}

Tensors import_matrix_nms(const Use& op) {
  const ScoreDecay decay{single(op, "post_threshold"), op.flag("use_gaussian"), single(op, "gaussian_sigma")};
  return with_counted_rows(op, matrix_nms(op.input(0), op.input(1), detection_options(op), decay));
}

template <bool kScaled>
Tensors import_proposals(const Use& op) {
  return with_counted_rows(op, generate_proposals(op.input(0), op.input(1), op.input(2), op.input(3), op.input(4),
                                                  {.pre_nms_top_n = op.integer("pre_nms_top_n"),
                                                   .post_nms_top_n = op.integer("post_nms_top_n"),
                                                   .suppression = {single(op, "nms_thresh"), single(op, "eta")},
                                                   .min_size = single(op, "min_size"),
                                                   .pixel_offset = kScaled || op.flag("pixel_offset"),
                                                   .scaled = kScaled}));
}

Tensors distribute_proposals(const Use& op) {
  const PyramidOptions options{op.integer("min_level"), op.integer("max_level"), op.integer("refer_level"),
                               op.integer("refer_scale"), op.flag("pixel_offset")};
  Tensors results = distribute_fpn_proposals(op.input(), counts_of(op, 0, 1), options);
  for (int level = 0; level < options.levels(); ++level) {
    give_offsets(op, results[level], results[options.levels() + level]);
  }
  return results;
}

Tensors collect_proposals(const Use& op) {
  Tensors counts;
  for (const Tensor& level : op.has(2) ? op.list(2) : op.list(0))
    counts.push_back(op.has(2) ? level : counts_of(op, level));
  Tensors results = collect_fpn_proposals(op.list(0), op.list(1), counts, op.integer("post_nms_topn"));
  give_offsets(op, results[0], results[1]);
  return results;
}

Tensor import_box_coder(const Use& op) {
  const std::vector<float> listed = singles(op, "variance");
  const Tensor variances = op.has(1) || listed.empty() ? op.optional_input(1) : from_vector(listed, {listed.size()});
  const bool decodes = op.choice("code_type", {"encode_center_size", "decode_center_size"}) == 1;
  Tensor result =
      box_coder(op.input(0), variances, op.input(2), {decodes, op.flag("box_normalized"), op.integer("axis")});
  op.offsets().attach(result, op.offsets().carried_by(op.input(decodes && op.integer("axis") == 1 ? 0 : 2)));
  return result;
}

PriorGrid prior_grid(const Use& op) {
  return {{single(op, "step_w"), single(op, "step_h")}, single(op, "offset"), singles(op, "variances")};
}

Tensors import_prior_box(const Use& op) {
  return prior_box(op.input(0), op.input(1),
                   {prior_grid(op), singles(op, "min_sizes"), singles(op, "max_sizes"), singles(op, "aspect_ratios"),
                    op.flag("flip"), op.flag("clip"), op.flag("min_max_aspect_ratios_order")});
}

Tensors import_density_prior_box(const Use& op) {
  const Tensors results = density_prior_box(op.input(0), op.input(1), prior_grid(op), singles(op, "fixed_sizes"),
                                            singles(op, "fixed_ratios"), op.integers("densities"), op.flag("clip"));
  return op.flag("flatten_to_2d") ? Tensors{flatten(results[0], 0, 2), flatten(results[1], 0, 2)} : results;
}

Tensors import_anchor_generator(const Use& op) {
  const std::vector<float> stride = singles(op, "stride");
  check(stride.size() == 2, "anchor_generator", "stride must have 2 numbers");
  return anchor_generator(op.input(), {{stride[0], stride[1]}, single(op, "offset"), singles(op, "variances")},
                          singles(op, "anchor_sizes"), singles(op, "aspect_ratios"));
}

Tensors import_yolo_box(const Use& op) {
  return yolo_box(
      op.input(0), op.input(1),
      {op.integers("anchors"), op.integer("class_num"), single(op, "conf_thresh"), op.integer("downsample_ratio"),
       op.flag("clip_bbox"), single(op, "scale_x_y"), op.flag("iou_aware"), single(op, "iou_aware_factor")});
}

template <auto kPool>
Tensor import_roi_pooling(const Use& op) {
  return kPool(op.input(0), op.input(1), counts_of(op, 1, 2),
               {op.integer("pooled_height"), op.integer("pooled_width"), single(op, "spatial_scale"),
                op.has("sampling_ratio") ? op.integer("sampling_ratio") : -1, op.flag("aligned")});
}

Tensor deformable_conv(const Use& op) {
  return deform_conv2d(op.input(0), op.input(1), op.input(2), op.optional_input(3),
                       {op.integers("strides"), op.integers("paddings"), op.integers("dilations"),
                        op.integer("deformable_groups"), op.integer("groups")});
}

constexpr ImportRule kRules[] = {
    {"multiclass_nms3", import_multiclass_nms},
    {"multiclass_nms", first_multiclass_nms},
    {"matrix_nms", import_matrix_nms},
    {"nms", [](const Use& op) { return nms(op.input(), single(op, "threshold")); }},
    {"generate_proposals", import_proposals<false>},
    {"legacy_generate_proposals", import_proposals<true>},
    {"distribute_fpn_proposals", distribute_proposals},
    {"collect_fpn_proposals", collect_proposals},

    {"box_coder", import_box_coder},
    {"box_clip", [](const Use& op) { return box_clip(op.input(0), op.input(1), counts_of(op, op.input(0))); }},
    {"iou_similarity",
     [](const Use& op) { return iou_similarity(op.input(0), op.input(1), op.flag("box_normalized")); }},
    {"prior_box", import_prior_box},
    {"density_prior_box", import_density_prior_box},
    {"anchor_generator", import_anchor_generator},
    {"yolo_box", import_yolo_box},

    {"roi_align", import_roi_pooling<roi_align>},
    {"roi_pool", import_roi_pooling<roi_pool>},
    {"psroi_pool", import_roi_pooling<psroi_pool>},
    {"deformable_conv", deformable_conv},
};

}  // namespace

std::span<const ImportRule> detection_imports() { return kRules; }

}  // namespace sampan::formats
