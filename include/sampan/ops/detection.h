#pragma once

#include <array>
#include <vector>

#include "sampan/tensor.h"

// A box is (left, top, right, bottom). Unless it is `normalized`, or if it has a `pixel_offset`, its last two numbers
// name pixels inside it, so its sides are 1 longer. Where the boxes of a batch are rows of one tensor, `counts` says
// how many each image has; undefined means one image. Only pooling and convolution have gradients.
namespace sampan {

// Negative limits mean none.
struct DetectionOptions {
  float score_threshold = 0;
  // The candidates of each class, and the detections of each image.
  int64_t nms_top_k = -1;
  int64_t keep_top_k = -1;
  int64_t background_label = 0;
  bool normalized = true;
};

// A box goes if its intersection over union with a better one that stays is above the threshold.
struct Suppression {
  float threshold = 0.3F;
  // If below 1, each box that stays multiplies the threshold by it, until that is 0.5 or less.
  float eta = 1;
};

// A score falls by the box's overlaps with better ones, and must then be above the threshold.
struct ScoreDecay {
  float post_threshold = 0;
  bool gaussian = false;
  float sigma = 2;
};

// Boxes are [images, boxes, 4] with scores [images, classes, boxes], or else [rows, classes, 4] with scores [rows,
// classes] and `counts`. In place of 4 there may be the coordinates of 4, 8, 12 or 16 corners. Gives rows of (class,
// score, box) ordered by class, their int32 positions [rows, 1] among the boxes, and counts.
Tensors multiclass_nms(const Tensor& boxes, const Tensor& scores, const Tensor& counts, const DetectionOptions& options,
                       const Suppression& suppression);
// The same for the first of those forms. Each image's rows are ordered by score.
Tensors matrix_nms(const Tensor& boxes, const Tensor& scores, const DetectionOptions& options, const ScoreDecay& decay);
// The int64 positions of the boxes that stay, of [boxes, 4] that come best first.
Tensor nms(const Tensor& boxes, float threshold);

// Limits that are not positive mean none.
struct ProposalOptions {
  int64_t pre_nms_top_n = 6000;
  int64_t post_nms_top_n = 1000;
  Suppression suppression{.threshold = 0.5F};
  float min_size = 0.1F;
  bool pixel_offset = false;
  // An image's size is followed by its scale, and `min_size` applies before that scale.
  bool scaled = false;
};

// Scores are [images, anchors, height, width], deltas [images, anchors * 4, height, width], and image sizes [images, 2]
// with the height first. Gives boxes, scores [rows, 1] and counts. An image without any gets one box of zeros.
Tensors generate_proposals(const Tensor& scores, const Tensor& deltas, const Tensor& image_sizes, const Tensor& anchors,
                           const Tensor& variances, const ProposalOptions& options);

// A square box of side `refer_scale` belongs to `refer_level`, and one of twice that side to the next.
struct PyramidOptions {
  int64_t min_level = 2;
  int64_t max_level = 5;
  int64_t refer_level = 4;
  int64_t refer_scale = 224;
  bool pixel_offset = false;

  int levels() const { return static_cast<int>(max_level - min_level + 1); }
};

// Gives the boxes of each level, then the counts of each level, then where each box is among all of them, [rows, 1].
Tensors distribute_fpn_proposals(const Tensor& boxes, const Tensor& counts, const PyramidOptions& options);
// Takes a tensor for each level. Gives the best boxes of the batch, ordered by image, and their counts.
Tensors collect_fpn_proposals(const Tensors& boxes, const Tensors& scores, const Tensors& counts, int64_t limit);

struct BoxCoding {
  bool decodes = false;
  bool normalized = true;
  // In decoding, whether the priors go with the targets' second axis (0) or their first (1).
  int64_t axis = 0;
};

// Encodes targets [N, 4] against priors [M, 4] as offsets [N, M, 4], or decodes such offsets. `variances` has the
// priors' shape, is [4], or is undefined.
Tensor box_coder(const Tensor& priors, const Tensor& variances, const Tensor& targets, const BoxCoding& coding);
// Each row of `images` is a height, a width and the scale that both are divided by.
Tensor box_clip(const Tensor& boxes, const Tensor& images, const Tensor& counts);
// The intersection over union of each of [N, 4] with each of [M, 4].
Tensor iou_similarity(const Tensor& x, const Tensor& y, bool normalized);

// Where the cells of a feature map lie in the image.
struct PriorGrid {
  // Across and down. A zero spreads the cells over the image.
  std::array<float, 2> step{};
  float offset = 0.5F;
  std::vector<float> variances;
};

struct PriorOptions {
  PriorGrid grid;
  std::vector<float> min_sizes;
  std::vector<float> max_sizes;
  std::vector<float> aspect_ratios;
  bool flip = false;
  bool clip = false;
  // The square of a maximum size comes second of its group, and not last.
  bool min_max_aspect_ratios_order = false;
};

// These three give boxes [height, width, priors, 4] for the cells of x, and variances of that shape. The first two are
// in units of the image's size.
Tensors prior_box(const Tensor& x, const Tensor& image, const PriorOptions& options);
Tensors density_prior_box(const Tensor& x, const Tensor& image, const PriorGrid& grid, const std::vector<float>& sizes,
                          const std::vector<float>& aspect_ratios, const Ints& densities, bool clips);
Tensors anchor_generator(const Tensor& x, const PriorGrid& grid, const std::vector<float>& sizes,
                         const std::vector<float>& aspect_ratios);

struct YoloOptions {
  // Widths and heights in turn.
  Ints anchors;
  int64_t classes = 1;
  float confidence_threshold = 0;
  int64_t downsample_ratio = 32;
  bool clip = true;
  float scale_x_y = 1;
  bool iou_aware = false;
  float iou_aware_factor = 0.5F;
};

// Image sizes are [images, 2], with the height first. Gives boxes [images, anchors * height * width, 4] and their
// scores for each class. Both are zeros where the confidence is below the threshold.
Tensors yolo_box(const Tensor& x, const Tensor& image_sizes, const YoloOptions& options);

struct RoiOptions {
  int64_t height = 1;
  int64_t width = 1;
  float spatial_scale = 1;
  // These two are for `roi_align`. A ratio that is not positive takes about one sample for each pixel.
  int64_t sampling_ratio = -1;
  bool aligned = true;
};

// These cut each of the boxes [rows, 4] into bins, and give [rows, channels, height, width]: the mean of bilinear
// samples, the maximum, or the mean over a channel that each bin has to itself.
Tensor roi_align(const Tensor& x, const Tensor& boxes, const Tensor& counts, const RoiOptions& options);
Tensor roi_pool(const Tensor& x, const Tensor& boxes, const Tensor& counts, const RoiOptions& options);
Tensor psroi_pool(const Tensor& x, const Tensor& boxes, const Tensor& counts, const RoiOptions& options);

// Each list has one value for both axes, or one for each.
struct DeformOptions {
  Ints stride{1};
  Ints padding{0};
  Ints dilation{1};
  int64_t deformable_groups = 1;
  int64_t groups = 1;
};

// At each position of the result, `offset` moves each tap of each deformable group down and across, and `mask`, if it
// is defined, scales the tap.
Tensor deform_conv2d(const Tensor& x, const Tensor& offset, const Tensor& weight, const Tensor& mask,
                     const DeformOptions& options = {});

}  // namespace sampan
