// The operations that PaddleSlim leaves in a quantized model, as arithmetic on floats.
#include <cmath>

#include "formats/import_rule.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/view.h"

namespace sampan::formats {
namespace {

double top_level(int64_t bits) {
  check(bits >= 1 && bits <= 32, "quantize", "it has ", bits, " bits");
  return std::ldexp(1, static_cast<int>(bits) - 1) - 1;
}

double top_level(const Use& op) {
  op.require(!op.has("round_type") || op.integer("round_type") <= 1, "float8");
  return op.has("qmax") ? op.real("qmax") : top_level(op.integer("bit_length"));
}

// One scale, or one for each position on an axis of x.
Tensor along(const Tensor& scale, const Tensor& x, int64_t axis) {
  if (element_count(scale.shape()) == 1) return reshape(scale, {});
  Shape shape(x.rank() - normalize_axis("quantize", axis, x.rank()), 1);
  shape[0] = -1;
  return reshape(scale, shape);
}

Tensor stored_scale(const Use& op) {
  return along(op.input(1), op.input(), op.has("quant_axis") ? op.integer("quant_axis") : -1);
}

Tensor largest(const Use& op) { return max(abs(op.input())); }

Tensor largest_by_channel(const Use& op) {
  const Tensor& x = op.input();
  const int channels = normalize_axis("quantize", op.integer("quant_axis"), x.rank());
  Ints others;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != channels) others.push_back(axis);
  }
  return others.empty() ? abs(x) : max(abs(x), others, true);
}

// Ties go to even levels, of which there is one more below zero, or else away from zero.
Tensor levels(const Use& op, const Tensor& scale) {
  constexpr double kTiniest = 1e-30, kInPlaceOfZero = 1e-6;
  const double top = top_level(op);
  const Tensor unit = reciprocal(where(scale <= kTiniest, scale + kInPlaceOfZero, scale)) * top;
  if (op.has("round_type") && op.integer("round_type") == 0) {
    return clip(round(op.input() * unit), op.has("qmin") ? op.real("qmin") : -top - 1, top);
  }
  const Tensor exact = clip(op.input(), -scale, scale) * unit;
  return trunc(exact) + trunc((exact - trunc(exact)) * 2);
}

using Scale = Tensor (*)(const Use&);

template <Scale kScale>
Tensors quantize(const Use& op) {
  const Tensor scale = kScale(op);
  return {levels(op, scale), reshape(scale, {-1})};
}

template <Scale kScale>
Tensors round_trip(const Use& op) {
  const Tensor scale = kScale(op);
  return {levels(op, scale) * scale / top_level(op), reshape(scale, {-1})};
}

// Paddle stores zero points and does not use them.
Tensor quantize_linear(const Use& op) { return op.flag("only_observer") ? op.input() : levels(op, stored_scale(op)); }

Tensor dequantize_linear(const Use& op) {
  if (op.flag("only_observer")) return op.input();
  return cast(op.input(), op.input(1).dtype()) * (stored_scale(op) / top_level(op));
}

// With two scales x is a layer's output: the first is for its channels, and the second for the layer's input.
Tensor dequantize_by_channel(const Use& op) {
  const Tensors& scales = op.list(1);
  const Ints bits = op.integers("quant_bits");
  check(scales.size() <= std::min(bits.size(), 2), "dequantize", scales.size(), " scales do not fit the bits ", bits);
  const Tensor& x = op.input();
  if (scales.size() == 1) return x * (along(scales[0], x, op.integer("quant_axis")) / top_level(bits[0]));
  const Tensor scale = along(scales[0], x, op.integer("x_num_col_dims")) * reshape(scales[1], {});
  return x * (scale / (top_level(bits[0]) * top_level(bits[1])));
}

constexpr ImportRule kRules[] = {
    {"quantize_linear", quantize_linear},
    {"dequantize_linear", dequantize_linear},
    {"fake_quantize_abs_max", quantize<largest>},
    {"fake_quantize_range_abs_max", quantize<stored_scale>},
    {"fake_quantize_moving_average_abs_max", quantize<stored_scale>},
    {"fake_channel_wise_quantize_abs_max", quantize<largest_by_channel>},
    {"fake_quantize_dequantize_abs_max", round_trip<largest>},
    {"fake_quantize_dequantize_moving_average_abs_max", round_trip<stored_scale>},
    {"fake_channel_wise_quantize_dequantize_abs_max", round_trip<largest_by_channel>},
    {"fake_dequantize_max_abs", [](const Use& op) { return op.input() * (stored_scale(op) / op.real("max_range")); }},
    {"fake_channel_wise_dequantize_max_abs", dequantize_by_channel},
    {"moving_average_abs_max_scale", [](const Tensor& x) { return x; }},
};

}  // namespace

std::span<const ImportRule> quantization_imports() { return kRules; }

}  // namespace sampan::formats
