// With `ragged`, an operation gives its results offsets, as well as counting their rows.
#include "formats/legacy_rule.h"

namespace sampan::formats {
namespace {

constexpr std::string_view kSuppression = "background_label=0 nms_threshold=0.3 nms_eta=1 normalized=1 ragged=1";
constexpr std::string_view kWithoutOffsets = kSuppression.substr(0, kSuppression.rfind(' '));
constexpr std::string_view kProposals =
    "pre_nms_top_n<pre_nms_topN post_nms_top_n<post_nms_topN eta=1 pixel_offset=1 ragged=1";
constexpr std::string_view kPriors = "step_w=0 step_h=0 offset=0.5 max_sizes= aspect_ratios= flip=1 clip=1";
constexpr std::string_view kDeformation = "strides=1 paddings=0 dilations=1 groups=1 deformable_groups=1";

constexpr LegacyRule roi_pooling(std::string_view type) {
  return {type, "", "X ROIs RoisNum", "Out", "pooled_height=1 pooled_width=1 spatial_scale=1"};
}

constexpr LegacyRule kRules[] = {
    {"multiclass_nms", "", "BBoxes Scores", "Out", kWithoutOffsets},
    {"multiclass_nms2", "multiclass_nms3", "BBoxes Scores", "Out Index", kSuppression},
    {"multiclass_nms3", "", "BBoxes Scores RoisNum", "Out Index NmsRoisNum", kWithoutOffsets},
    {"matrix_nms", "", "BBoxes Scores", "Out Index RoisNum",
     "background_label=0 post_threshold=0 gaussian_sigma=2 normalized=1 ragged=1"},
    {"nms", "", "Boxes", "KeepBoxesIdxs", "threshold<iou_threshold=1"},
    {"generate_proposals", "legacy_generate_proposals", "Scores BboxDeltas ImInfo Anchors Variances",
     "RpnRois RpnRoiProbs RpnRoisNum", kProposals},
    {"generate_proposals_v2", "generate_proposals", "Scores BboxDeltas ImShape Anchors Variances",
     "RpnRois RpnRoiProbs RpnRoisNum", kProposals},
    {"distribute_fpn_proposals", "", "FpnRois RoisNum", "MultiFpnRois* MultiLevelRoIsNum* RestoreIndex",
     "pixel_offset=1 ragged=1"},
    {"collect_fpn_proposals", "", "MultiLevelRois* MultiLevelScores* MultiLevelRoIsNum*", "FpnRois RoisNum",
     "post_nms_topn<post_nms_topN ragged=1"},

    {"box_coder", "", "PriorBox PriorBoxVar TargetBox", "OutputBox",
     "code_type=encode_center_size box_normalized=1 axis=0 variance="},
    {"box_clip", "", "Input ImInfo", "Output"},
    {"iou_similarity", "", "X Y", "Out", "box_normalized=1"},
    {"prior_box", "", "Input Image", "Boxes Variances", kPriors},
    {"density_prior_box", "", "Input Image", "Boxes Variances", kPriors},
    {"anchor_generator", "", "Input", "Anchors Variances", "stride=16,16 offset=0.5"},
    {"yolo_box", "", "X ImgSize", "Boxes Scores",
     "conf_thresh=0.01 downsample_ratio=32 clip_bbox=1 scale_x_y=1 iou_aware_factor=0.5"},

    roi_pooling("roi_align"),
    roi_pooling("roi_pool"),
    roi_pooling("psroi_pool"),
    {"deformable_conv", "", "Input Offset Filter Mask", "Output", kDeformation},
    {"deformable_conv_v1", "deformable_conv", "Input Offset Filter", "Output", kDeformation},
};

}  // namespace

std::span<const LegacyRule> legacy_detection() { return kRules; }

}  // namespace sampan::formats
