// The legacy forms of convolution, pooling, normalisation, resampling and losses.
#include "formats/program_builder.h"
#include "formats/translator.h"

namespace sampan::formats {
namespace {

constexpr LegacyRule convolution(std::string_view type) {
  return {type, "", "Input Filter", "Output", "strides=1 paddings=0 dilations=1 groups=1"};
}

constexpr LegacyRule transposed_convolution(std::string_view type) {
  return {type, "", "Input Filter @output_size=", "Output",
          "strides=1 paddings=0 dilations=1 groups=1 output_padding="};
}

constexpr LegacyRule interpolation(std::string_view type, std::string_view name) {
  return {type, name, "X OutSize SizeTensor* Scale", "Out",
          "data_format<data_layout align_corners=1 align_mode=1 scale= out_d=-1 out_h=-1 out_w=-1"};
}

// A stored model is for inference, whatever its ops were told.
void set_test(Translator& /*translator*/, const OpDesc& /*op*/, Operation& operation) {
  set_attribute(operation, flag("is_test", true));
}

constexpr LegacyRule batch_norm(std::string_view type) {
  return {type, "", "X Mean Variance Scale Bias", "Y", "data_format<data_layout epsilon=1e-5 momentum=0.9", set_test};
}

constexpr LegacyRule kRules[] = {
    convolution("conv2d"),
    convolution("conv3d"),
    convolution("depthwise_conv2d"),
    transposed_convolution("conv2d_transpose"),
    transposed_convolution("conv3d_transpose"),
    transposed_convolution("depthwise_conv2d_transpose"),
    {"pool2d", "", "X @ksize", "Out", "strides=1 paddings=0 exclusive=1"},
    {"pool3d", "", "X @ksize", "Out", "strides=1 paddings=0 exclusive=1"},
    {"max_pool2d_with_index", "", "X @ksize", "Out Mask"},
    {"max_pool3d_with_index", "", "X @ksize", "Out Mask"},

    batch_norm("batch_norm"),
    batch_norm("sync_batch_norm"),
    {"group_norm", "", "X Scale Bias", "Y", "data_format<data_layout epsilon=1e-5"},
    {"instance_norm", "", "X Scale Bias", "Y", "epsilon=1e-5"},
    {"layer_norm", "", "X Scale Bias", "Y", "epsilon=1e-5 begin_norm_axis=1"},
    {"softmax", "", "X", "Out", "axis=-1"},
    {"log_softmax", "", "X", "Out", "axis=-1"},
    {"dropout", "", "X - @dropout_prob=0.5", "Out", "mode<dropout_implementation=downgrade_in_infer", set_test},

    interpolation("nearest_interp_v2", "nearest_interp"),
    interpolation("linear_interp_v2", "linear_interp"),
    interpolation("bilinear_interp_v2", "bilinear_interp"),
    interpolation("trilinear_interp_v2", "trilinear_interp"),
    interpolation("bicubic_interp_v2", "bicubic_interp"),
    {"grid_sampler", "grid_sample", "X Grid", "Output", "mode=bilinear padding_mode=zeros align_corners=1"},
    {"pixel_shuffle"},

    {"softmax_with_cross_entropy", "cross_entropy_with_softmax", "Logits Label", "Softmax Loss",
     "axis=-1 use_softmax=1 ignore_index=-100"},
    {"sigmoid_cross_entropy_with_logits", "", "X Label pos_weight", "Out", "ignore_index=-100"},
    {"bce_loss", "", "X Label"},
    {"huber_loss", "", "X Y"},
};

}  // namespace

std::span<const LegacyRule> legacy_network() { return kRules; }

}  // namespace sampan::formats
