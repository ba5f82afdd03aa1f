// The legacy forms of convolution, pooling, normalisation, resampling, losses and quantization.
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

// Scales that are not positive stand for none.
void drop_unset_scale(Translator& /*translator*/, const OpDesc& op, Operation& operation) {
  if (op.number("scale").real() <= 0) set_attribute(operation, int32s("scale", {}));
}

// In the first version a scale only gives the size, from which the coordinates then follow.
void scale_to_size(Translator& translator, const OpDesc& op, Operation& operation) {
  ValueNumber &size = operation.operands[1], &scale = operation.operands[3];
  if (scale == kAbsent && op.number("scale").real() > 0) scale = translator.operand(op, "@scale");
  if (size == kAbsent && scale != kAbsent) {
    size = translator.emit("legacy.scaled_size", {operation.operands[0], scale}, operation.attributes);
  }
  set_attribute(operation, int32s("scale", {}));
}

constexpr LegacyRule interpolation(std::string_view type) {
  const bool is_first_version = !type.ends_with("_v2");
  return {type,
          type.substr(0, type.find("_v2")),
          "X OutSize SizeTensor* Scale",
          "Out",
          "data_format<data_layout align_corners=1 align_mode=1 out_d=-1 out_h=-1 out_w=-1",
          is_first_version ? scale_to_size : drop_unset_scale};
}

// A stored model is for inference, whatever its ops were told.
void set_test(Translator& /*translator*/, const OpDesc& /*op*/, Operation& operation) {
  set_attribute(operation, flag("is_test", true));
}

constexpr LegacyRule batch_norm(std::string_view type) {
  return {type, "", "X Mean Variance Scale Bias", "Y", "data_format<data_layout epsilon=1e-5 momentum=0.9", set_test};
}

// The inputs that a line leaves out keep statistics for training.
constexpr LegacyRule quantizer(std::string_view type, std::string_view operands,
                               std::string_view results = "Out OutScale") {
  return {type, "", operands, results, "bit_length=8 quant_axis=0", set_test};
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
    {"max_pool2d_with_index", "", "X @ksize", "Out Mask", "strides=1 paddings=0"},
    {"max_pool3d_with_index", "", "X @ksize", "Out Mask", "strides=1 paddings=0"},

    batch_norm("batch_norm"),
    batch_norm("sync_batch_norm"),
    {"group_norm", "", "X Scale Bias", "Y", "data_format<data_layout epsilon=1e-5"},
    {"instance_norm", "", "X Scale Bias", "Y", "epsilon=1e-5"},
    {"layer_norm", "", "X Scale Bias", "Y", "epsilon=1e-5 begin_norm_axis=1"},
    {"affine_channel", "", "X Scale Bias"},
    {"lrn", "", "X", "Out", "n=5 k=2 alpha=1e-4 beta=0.75"},
    {"softmax", "", "X", "Out", "axis=-1"},
    {"log_softmax", "", "X", "Out", "axis=-1"},
    {"gumbel_softmax", "", "X", "Out", "temperature=1 axis=-1"},
    {"maxout", "", "X", "Out", "axis=1"},
    {"rrelu", "", "X", "Out", "", set_test},
    {"dropout", "", "X - @dropout_prob=0.5", "Out", "mode<dropout_implementation=downgrade_in_infer", set_test},

    interpolation("nearest_interp"),
    interpolation("nearest_interp_v2"),
    interpolation("linear_interp"),
    interpolation("linear_interp_v2"),
    interpolation("bilinear_interp"),
    interpolation("bilinear_interp_v2"),
    interpolation("trilinear_interp"),
    interpolation("trilinear_interp_v2"),
    interpolation("bicubic_interp"),
    interpolation("bicubic_interp_v2"),
    {"affine_grid", "", "Theta OutputShape|@output_shape", "Output", "align_corners=1"},
    {"grid_sampler", "grid_sample", "X Grid", "Output", "mode=bilinear padding_mode=zeros align_corners=1"},
    {"pixel_shuffle"},
    {"pixel_unshuffle"},
    {"channel_shuffle"},
    {"temporal_shift", "", "X", "Out", "shift_ratio=0.25"},
    {"unfold", "", "X", "Y"},
    {"fold", "", "X", "Y"},
    {"unpool", "", "X Indices @output_size=0,0", "Out", "strides=1,1 paddings=0,0"},
    {"unpool3d", "", "X Indices", "Out", "output_size=0,0,0 strides=1,1,1 paddings=0,0,0"},
    {"shuffle_channel", "", "X", "Out", "group=1"},
    {"space_to_depth", "legacy.space_to_depth"},

    {"softmax_with_cross_entropy", "cross_entropy_with_softmax", "Logits Label", "Softmax Loss",
     "axis=-1 use_softmax=1 ignore_index=-100"},
    {"sigmoid_cross_entropy_with_logits", "", "X Label pos_weight", "Out", "ignore_index=-100"},
    {"cross_entropy", "legacy.cross_entropy", "X Label", "Y", "ignore_index=-100"},
    {"cross_entropy2", "legacy.cross_entropy", "X Label", "Y", "ignore_index=-100"},
    {"bce_loss", "", "X Label"},
    {"huber_loss", "", "X Y"},

    {"quantize_linear", "", "X Scale", "Y", "bit_length=8 quant_axis=0 round_type=0", set_test},
    quantizer("dequantize_linear", "X Scale", "Y"),
    quantizer("fake_quantize_abs_max", "X"),
    quantizer("fake_quantize_range_abs_max", "X InScale"),
    quantizer("fake_quantize_moving_average_abs_max", "X InScale"),
    quantizer("fake_channel_wise_quantize_abs_max", "X"),
    quantizer("fake_quantize_dequantize_abs_max", "X"),
    quantizer("fake_quantize_dequantize_moving_average_abs_max", "X InScale"),
    quantizer("fake_channel_wise_quantize_dequantize_abs_max", "X"),
    quantizer("fake_dequantize_max_abs", "X Scale", "Out"),
    quantizer("moving_average_abs_max_scale", "X", "Out"),
    {"fake_channel_wise_dequantize_max_abs", "", "X Scales*", "Out", "quant_bits=8 quant_axis=0 x_num_col_dims=1"},
};

}  // namespace

std::span<const LegacyRule> legacy_network() { return kRules; }

}  // namespace sampan::formats
