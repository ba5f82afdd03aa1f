// Choosing among boxes: suppression, proposals and the levels of a feature pyramid.
#include "graph/apply.h"
#include "ops/detection.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/indexing.h"
#include "sampan/ops/movement.h"
#include "sampan/ops/rearrange.h"
#include "sampan/ops/sorting.h"

namespace sampan {
namespace {

constexpr int64_t kMaxLevel = 64;

Spec rows_of(Size width, DType dtype) { return {{Size::unknown(), width}, dtype}; }

Specs detection_specs(const Call& call) {
  const char* name = call.op.name;
  const Tensor &boxes = call.input(0), &scores = call.input(1);
  const bool is_ragged = scores.rank() == 2 && &call.op == &kMulticlassNms;
  check(boxes.rank() == 3 && (is_ragged || scores.rank() == 3) && may_equal(boxes.size(0), scores.size(0)) &&
            may_equal(boxes.size(1), scores.size(-1)),
        name, "the boxes are ", boxes.shape(), " and the scores ", scores.shape(),
        "; they must be [images, boxes, 4] and [images, classes, boxes]");
  const Size width = boxes.size(2);
  check(width.is_symbolic() || Shape{4, 8, 16, 24, 32}.contains(width), name, "the boxes are ", boxes.shape(),
        "; each must have 4, 8, 16, 24 or 32 coordinates");
  const Size images = is_ragged ? image_count(name, call.input(2)) : boxes.size(0);
  return {rows_of(width + 2, boxes.dtype()), rows_of(1, DType::kInt32), {{images}, DType::kInt32}};
}

Specs proposal_specs(const Call& call) {
  const char* name = call.op.name;
  const Tensor &scores = call.input(0), &deltas = call.input(1), &images = call.input(2);
  check(scores.rank() == 4, name, "the scores are ", scores.shape(), "; they must be [images, anchors, height, width]");
  const Shape wanted{scores.size(0), 4 * scores.size(1), scores.size(2), scores.size(3)};
  check(may_equal(deltas.shape(), wanted), name, "the deltas are ", deltas.shape(), "; they must be ", wanted);
  const int columns = call.attrs<ProposalOptions>().scaled ? 3 : 2;
  check(images.rank() == 2 && may_equal(images.size(0), scores.size(0)) && !known_less(images.size(1), columns), name,
        "the image sizes are ", images.shape(), "; they must be ", Shape{scores.size(0), columns});
  for (const Tensor& x : call.inputs.subspan(3)) {
    check(may_equal(element_count(x.shape()), wanted[1] * wanted[2] * wanted[3]), name, "the anchors or variances are ",
          x.shape(), "; they need 4 numbers for each score of an image, and the scores are ", scores.shape());
  }
  return {rows_of(4, scores.dtype()), rows_of(1, scores.dtype()), {{scores.size(0)}, DType::kInt32}};
}

Specs level_specs(const Call& call) {
  const Tensor& boxes = call.input();
  check_boxes(call.op.name, boxes);
  const int levels = call.attrs<PyramidOptions>().levels();
  Specs specs(levels, rows_of(4, boxes.dtype()));
  specs.resize(2 * levels, {{image_count(call.op.name, call.input(1))}, DType::kInt32});
  specs.push_back({{boxes.size(0), 1}, DType::kInt32});
  return specs;
}

// The op on floats of a dtype that it has a kernel for. Integers stay as they are.
Tensors apply_widened(const Op& op, DType dtype, Tensors floats, const Tensors& integers, AttributesRef attributes) {
  for (Tensor& x : floats) x = cast(x, widened(dtype));
  floats.append(integers.begin(), integers.end());
  Tensors results = apply_all(op, floats, attributes);
  for (Tensor& y : results) y = is_floating(y.dtype()) ? cast(y, dtype) : y;
  return results;
}

}  // namespace

const Op kMulticlassNms{.name = "multiclass_nms", .traits = kConstant, .infer = detection_specs};
const Op kMatrixNms{.name = "matrix_nms", .traits = kConstant, .infer = detection_specs};
const Op kGenerateProposals{.name = "generate_proposals", .traits = kConstant, .infer = proposal_specs};
const Op kDistributeProposals{.name = "distribute_fpn_proposals", .traits = kConstant, .infer = level_specs};

const Op kNms{
    .name = "nms",
    .traits = kConstant,
    .infer = [](const Call& call) -> Specs {
      check_boxes("nms", call.input());
      return {Spec{{Size::unknown()}, DType::kInt64}};
    },
};

Tensors multiclass_nms(const Tensor& boxes, const Tensor& scores, const Tensor& counts, const DetectionOptions& options,
                       const Suppression& suppression) {
  return apply_widened(kMulticlassNms, common_float(kMulticlassNms.name, {boxes, scores}), {boxes, scores}, {counts},
                       MulticlassNms{options, suppression});
}

Tensors matrix_nms(const Tensor& boxes, const Tensor& scores, const DetectionOptions& options,
                   const ScoreDecay& decay) {
  return apply_widened(kMatrixNms, common_float(kMatrixNms.name, {boxes, scores}), {boxes, scores}, {},
                       MatrixNms{options, decay});
}

Tensor nms(const Tensor& boxes, float threshold) {
  return apply_widened(kNms, common_float(kNms.name, {boxes}), {boxes}, {}, Suppression{threshold})[0];
}

Tensors generate_proposals(const Tensor& scores, const Tensor& deltas, const Tensor& image_sizes, const Tensor& anchors,
                           const Tensor& variances, const ProposalOptions& options) {
  return apply_widened(kGenerateProposals, common_float(kGenerateProposals.name, {scores, deltas, anchors, variances}),
                       {scores, deltas, image_sizes, anchors, variances}, {}, options);
}

Tensors distribute_fpn_proposals(const Tensor& boxes, const Tensor& counts, const PyramidOptions& options) {
  const char* name = kDistributeProposals.name;
  check(options.min_level >= 0 && options.min_level <= options.max_level && options.max_level <= kMaxLevel, name,
        "the levels are ", options.min_level, " to ", options.max_level, "; they must rise, within 0 to ", kMaxLevel);
  check(options.refer_scale > 0, name, "refer_scale is ", options.refer_scale, "; it must be positive");
  return apply_widened(kDistributeProposals, common_float(name, {boxes}), {boxes}, {counts}, options);
}

Tensors collect_fpn_proposals(const Tensors& boxes, const Tensors& scores, const Tensors& counts, int64_t limit) {
  constexpr const char* kName = "collect_fpn_proposals";
  check(!boxes.empty() && scores.size() == boxes.size() && counts.size() == boxes.size(), kName, "there are ",
        boxes.size(), " levels of boxes, ", scores.size(), " of scores and ", counts.size(), " of counts");
  check(limit >= 0, kName, "the limit is ", limit, "; it must not be negative");
  const Size batch = image_count(kName, counts[0]);
  Tensors level_scores, level_images;
  for (int level = 0; level < boxes.size(); ++level) {
    check_boxes(kName, boxes[level]);
    const Size rows = boxes[level].size(0);
    level_scores.push_back(reshape(scores[level], {rows}));
    level_images.push_back(counts[level].defined() ? reshape(repeat_interleave(iota(batch), counts[level], 0), {rows})
                                                   : zeros({rows}, DType::kInt64));
  }
  const Tensor best = slice(argsort(concat(level_scores), 0, true), 0, 0, limit);
  const Tensor images = index_select(concat(level_images), best);
  return {index_select(concat(boxes), index_select(best, argsort(images))),
          index_add(zeros({batch}, DType::kInt32), images, scalar_tensor(1, DType::kInt32))};
}

}  // namespace sampan
