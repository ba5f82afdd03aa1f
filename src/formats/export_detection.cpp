// Boxes, suppression, RoI pooling, deformable convolution and the decoding of tags.
#include "formats/export_rule.h"
#include "ops/decoding.h"
#include "ops/detection.h"

namespace sampan::formats {
namespace {

Attribute float32s(std::string name, const std::vector<float>& values) {
  return {std::move(name), Attribute::Kind::kArray, {values.begin(), values.end()}, "", Attribute::Kind::kFloat32};
}

std::vector<Spec> outputs(const Export& op, int first, int count) {
  std::vector<Spec> specs;
  specs.reserve(static_cast<size_t>(count));
  for (int i = 0; i < count; ++i) specs.push_back(op.output(first + i));
  return specs;
}

Values inputs(const Export& op) {
  Values values;
  values.reserve(static_cast<size_t>(op.input_count()));
  for (int i = 0; i < op.input_count(); ++i) values.push_back(op.input(i));
  return values;
}

// Paddle needs them even for one image, and as int32.
Value counts_of(const Export& op, int boxes, int counts) {
  const Value given = op.input(counts).defined() ? op.input(counts) : op.program.sizes({op.input(boxes).shape()[0]});
  return op.program.cast(given, DType::kInt32);
}

Values detections(const Export& op, const Values& operands, const DetectionOptions& options, AttributeList attributes) {
  attributes.insert(attributes.end(),
                    {float32("score_threshold", options.score_threshold), int32("nms_top_k", options.nms_top_k),
                     int32("keep_top_k", options.keep_top_k), int32("background_label", options.background_label),
                     flag("normalized", options.normalized)});
  return op.program.emit_all(op.name, operands, std::move(attributes), outputs(op, 0, 3));
}

Values write_multiclass_nms(const Export& op) {
  const auto& [options, suppression] = op.attrs<MulticlassNms>();
  return detections(op, {op.input(0), op.input(1), op.input(1).rank() == 2 ? counts_of(op, 0, 2) : Value()}, options,
                    {float32("nms_threshold", suppression.threshold), float32("nms_eta", suppression.eta)});
}

Values write_matrix_nms(const Export& op) {
  const auto& [options, decay] = op.attrs<MatrixNms>();
  return detections(op, inputs(op), options,
                    {float32("post_threshold", decay.post_threshold), flag("use_gaussian", decay.gaussian),
                     float32("gaussian_sigma", decay.sigma)});
}

Values write_nms(const Export& op) {
  return {op.emit(inputs(op), {float32("threshold", op.attrs<Suppression>().threshold)})};
}

Values write_proposals(const Export& op) {
  const auto& options = op.attrs<ProposalOptions>();
  AttributeList attributes{int32("pre_nms_top_n", options.pre_nms_top_n),
                           int32("post_nms_top_n", options.post_nms_top_n),
                           float32("nms_thresh", options.suppression.threshold), float32("min_size", options.min_size),
                           float32("eta", options.suppression.eta)};
  if (!options.scaled) attributes.push_back(flag("pixel_offset", options.pixel_offset));
  return op.program.emit_all(options.scaled ? "legacy_generate_proposals" : op.name, inputs(op), std::move(attributes),
                             outputs(op, 0, 3));
}

Values write_distribution(const Export& op) {
  const auto& options = op.attrs<PyramidOptions>();
  const int levels = options.levels();
  return op.program.emit_unpacked(op.name, {op.input(), counts_of(op, 0, 1)},
                                  {int32("min_level", options.min_level), int32("max_level", options.max_level),
                                   int32("refer_level", options.refer_level), int32("refer_scale", options.refer_scale),
                                   flag("pixel_offset", options.pixel_offset)},
                                  {{.specs = outputs(op, 0, levels), .is_list = true},
                                   {.specs = outputs(op, levels, levels), .is_list = true},
                                   {.specs = {op.output(2 * levels)}}});
}

Values write_box_coder(const Export& op) {
  const auto& coding = op.attrs<BoxCoding>();
  return {op.emit(inputs(op),
                  {string("code_type", coding.decodes ? "decode_center_size" : "encode_center_size"),
                   flag("box_normalized", coding.normalized), int32("axis", coding.axis), float32s("variance", {})})};
}

Values write_prior_box(const Export& op) {
  const auto& options = op.attrs<PriorOptions>();
  return op.program.emit_all(
      op.name, inputs(op),
      {float32s("min_sizes", options.min_sizes), float32s("max_sizes", options.max_sizes),
       float32s("aspect_ratios", options.aspect_ratios), float32s("variances", options.grid.variances),
       flag("flip", options.flip), flag("clip", options.clip), float32("step_w", options.grid.step[0]),
       float32("step_h", options.grid.step[1]), float32("offset", options.grid.offset),
       flag("min_max_aspect_ratios_order", options.min_max_aspect_ratios_order)},
      outputs(op, 0, 2));
}

Values write_yolo_box(const Export& op) {
  const auto& options = op.attrs<YoloOptions>();
  return op.program.emit_all(
      op.name, {op.input(0), op.program.cast(op.input(1), DType::kInt32)},
      {int32s("anchors", options.anchors), int32("class_num", options.classes),
       float32("conf_thresh", options.confidence_threshold), int32("downsample_ratio", options.downsample_ratio),
       flag("clip_bbox", options.clip), float32("scale_x_y", options.scale_x_y), flag("iou_aware", options.iou_aware),
       float32("iou_aware_factor", options.iou_aware_factor)},
      outputs(op, 0, 2));
}

Values pooled(const Export& op, const char* name, int result_count, AttributeList attributes) {
  const RoiOptions& options = op.attrs<RoiPooling>().options;
  attributes.insert(attributes.end(), {int32("pooled_height", options.height), int32("pooled_width", options.width),
                                       float32("spatial_scale", options.spatial_scale)});
  return {op.program.emit_all(name, {op.input(0), op.input(1), counts_of(op, 1, 2)}, std::move(attributes),
                              outputs(op, 0, result_count))[0]};
}

Values write_roi_average(const Export& op) {
  const auto& pooling = op.attrs<RoiPooling>();
  if (pooling.position_sensitive) {
    op.require(!op.output().shape[1].is_symbolic(), "an unknown number of channels");
    return pooled(op, "psroi_pool", 1, {int32("output_channels", op.output().shape[1].value())});
  }
  return pooled(op, op.name, 1,
                {int32("sampling_ratio", pooling.options.sampling_ratio), flag("aligned", pooling.options.aligned)});
}

Values write_deform_convolution(const Export& op) {
  const auto& options = op.attrs<DeformOptions>();
  return {op.emit(inputs(op), {int32s("strides", options.stride), int32s("paddings", options.padding),
                               int32s("dilations", options.dilation), int32("groups", options.groups),
                               int32("deformable_groups", options.deformable_groups), int32("im2col_step", 1)})};
}

// Paddle's operation has no scores of its own for the ends, and its paths stop at the longest length.
Values write_viterbi(const Export& op) {
  op.require(op.input(0).rank() == 3, "decoding by offsets");
  ProgramBuilder& program = op.program;
  Value emissions = op.input(0);
  const Size count = emissions.shape()[0], time = emissions.shape()[1];
  const Value lengths = program.cast(op.input(1), DType::kInt64), zero = program.size(0), one = program.size(1);
  const Value steps = program.emit("arange", {zero, program.size(time), one},
                                   {dtype_attribute(DType::kInt64), any_place()}, {{time}, DType::kInt64});
  const auto add_at = [&](const Value& step, const Value& scores) {
    const Value here = program.unsqueeze(program.compare("equal", steps, program.unsqueeze(step, 1)), 2);
    emissions = program.where(here, program.binary("add", emissions, scores), emissions);
  };
  add_at(program.binary("subtract", lengths, lengths), op.input(3));
  add_at(program.binary("subtract", lengths, one), op.input(4));

  const Spec ragged{{count, Size::unknown()}, DType::kInt64};
  const Values best = program.emit_all(op.name, {emissions, op.input(2), lengths}, {flag("include_bos_eos_tag", false)},
                                       {op.output(1), ragged});
  const Values parts{best[1], program.full({count, time}, 0, DType::kInt64)};
  const Value padded = program.emit("concat", {program.list(parts), program.argument(1)}, {}, ragged);
  return {program.emit("slice", {padded, program.sizes({0}), program.sizes({time})},
                       {int64s("axes", {1}), int64s("infer_flags", {1}), int64s("decrease_axis", {})}, op.output(0)),
          best[0]};
}

constexpr ExportRule kRules[] = {
    {&kViterbi, "viterbi_decode", write_viterbi},
    {&kMulticlassNms, "multiclass_nms3", write_multiclass_nms},
    {&kMatrixNms, "matrix_nms", write_matrix_nms},
    {&kNms, "nms", write_nms},
    {&kGenerateProposals, "generate_proposals", write_proposals},
    {&kDistributeProposals, "distribute_fpn_proposals", write_distribution},
    {&kBoxCoder, "box_coder", write_box_coder},
    {&kPriorBox, "prior_box", write_prior_box},
    {&kYoloBox, "yolo_box", write_yolo_box},
    {&kRoiAverage, "roi_align", write_roi_average},
    {&kRoiMax, "roi_pool", [](const Export& op) { return pooled(op, op.name, 2, {}); }},
    {&kDeformConvolution, "deformable_conv", write_deform_convolution},
};

}  // namespace

std::span<const ExportRule> detection_exports() { return kRules; }

}  // namespace sampan::formats
