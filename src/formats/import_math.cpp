// Elementwise operations, activations, reductions and matrix products.
#include <cmath>
#include <numbers>

#include "formats/import_rule.h"
#include "sampan/ops/activation.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/einsum.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/matmul.h"
#include "sampan/ops/movement.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/scan.h"
#include "sampan/ops/vector_norm.h"

namespace sampan::formats {
namespace {

bool is_whole(double value) { return value == std::trunc(value) && std::abs(value) < 0x1p62; }

Tensor import_scale(const Use& op) {
  const Tensor& x = op.input();
  const double bias = op.real("bias");
  const bool adds_first = !op.flag("bias_after_scale");
  const std::optional<Scalar> factor = op.literal(1);
  if (factor && factor->real() == 1 && bias == 0) return x;
  // This is how Paddle writes arithmetic on sizes, which has to stay exact.
  if (is_integer(x.dtype()) && factor && is_whole(factor->real()) && is_whole(bias)) {
    const int64_t offset = Scalar(bias).integer();
    return adds_first ? (x + offset) * factor->integer() : x * factor->integer() + offset;
  }
  const Tensor multiplier = op.scalar(1, widened(x.dtype()));
  return adds_first ? scale(cast(x + bias, x.dtype()), multiplier, 0) : scale(x, multiplier, bias);
}

Tensor import_clip(const Use& op) {
  const DType dtype = op.input().dtype();
  return clip(op.input(), op.scalar(1, dtype), op.scalar(2, dtype));
}

Tensor import_divide(const Operand& x, const Operand& y) {
  const DType dtype = promote(x.tensor()->dtype(), y.tensor()->dtype());
  if (!is_integer(dtype)) return divide(x, y);
  const Tensor quotient = floor_divide(x, y);
  return quotient + cast((quotient < 0) & not_equal(remainder(x, y), 0), dtype);
}

Tensor import_round(const Use& op) {
  const int64_t decimals = op.has("decimals") ? op.integer("decimals") : 0;
  if (decimals == 0) return round(op.input());
  const double unit = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return cast(decimals > 0 ? round(op.input() * unit) / unit : round(op.input() / unit) * unit, op.input().dtype());
}

Tensor isclose(const Use& op) {
  const Tensor &x = op.input(0), &y = op.input(1);
  const Tensor tolerance = abs(y) * op.number(2) + op.number(3);
  const Tensor close = equal(x, y) | (isfinite(y) & (abs(x - y) <= tolerance));
  return op.flag("equal_nan") ? close | (isnan(x) & isnan(y)) : close;
}

Tensor add_n(const Use& op) {
  Tensor total;
  for (const Tensor& x : op.list()) total = total.defined() ? total + x : x;
  return total;
}

Tensor prelu(const Use& op) {
  const Tensor &x = op.input(0), &slope = op.input(1);
  enum Mode { kAll, kElement, kChannel };
  const int mode = op.choice("mode", {"all", "element", "channel"});
  if (mode != kChannel) return leaky_relu(x, mode == kAll ? reshape(slope, {}) : slope);
  Shape shape{-1};
  if (!op.is_channels_last() && x.rank() > 2) shape.resize(x.rank() - 1, 1);
  return leaky_relu(x, reshape(slope, shape));
}

Tensor softshrink(const Use& op) { return op.input() - clip(op.input(), -op.real("threshold"), op.real("threshold")); }

Tensor thresholded_relu(const Use& op) {
  return where(op.input() > op.real("threshold"), op.input(), op.has("value") ? op.real("value") : 0);
}

using Reduce = Tensor (*)(const Tensor&, const Ints&, bool);

// The axes are an operand of some reductions and an attribute of the others.
template <Reduce kReduce>
Tensor reduction(const Use& op) {
  const Ints axes = op.flag("reduce_all") ? Ints() : op.has(1) ? op.integers(1) : op.integers("axis");
  return kReduce(op.input(), axes, op.flag("keepdim"));
}

Tensor import_sum(const Use& op) {
  const DType from = op.input().dtype();
  const DType to = op.dtype(from == DType::kBool || from == DType::kInt32 ? DType::kInt64 : from);
  return cast(sum(cast(op.input(), to), op.integers(1), op.flag("keepdim")), to);
}

Tensor p_norm(const Use& op) {
  const Ints axes = op.flag("asvector") ? Ints() : Ints{op.integer("axis")};
  return vector_norm(op.input(), op.real("porder"), axes, op.flag("keepdim"));
}

Tensor frobenius_norm(const Tensor& x, const Ints& axes, bool keepdim) { return vector_norm(x, 2, axes, keepdim); }

Tensor import_cumsum(const Use& op) {
  op.require(!op.flag("exclusive"), "an exclusive scan");
  if (op.flag("flatten")) return cumsum(reshape(op.input(), {-1}), 0, op.flag("reverse"));
  return cumsum(op.input(), op.integer(1), op.flag("reverse"));
}

Tensor import_cumprod(const Use& op) {
  op.require(!op.flag("exclusive"), "an exclusive scan");
  return cumprod(op.input(), op.integer("dim"), op.flag("reverse"));
}

Tensor product(const Use& op) {
  return matmul(op.input(0), op.input(1), op.flag("transpose_x"), op.flag("transpose_y"));
}

constexpr ImportRule kRules[] = {
    {"add", add},
    {"subtract", subtract},
    {"multiply", multiply},
    {"divide", import_divide},
    {"floor_divide", floor_divide},
    {"remainder", remainder},
    {"elementwise_pow", pow},
    {"maximum", maximum},
    {"minimum", minimum},
    {"atan2", atan2},
    {"fmax", [](const Operand& x, const Operand& y) { return where((x >= y) | isnan(*y.tensor()), x, y); }},
    {"fmin", [](const Operand& x, const Operand& y) { return where((x <= y) | isnan(*y.tensor()), x, y); }},
    {"pow", [](const Use& op) { return cast(pow(op.input(), op.number("y")), op.input().dtype()); }},
    {"scale", import_scale},
    {"clip", import_clip},
    {"where", [](const Use& op) { return where(op.input(0), op.input(1), op.input(2)); }},
    {"lerp", [](const Use& op) { return op.input(0) + op.input(2) * (op.input(1) - op.input(0)); }},
    {"add_n", add_n},
    {"cast", [](const Use& op) { return cast(op.input(), op.dtype()); }},

    {"abs", abs},
    {"sign", sign},
    {"square", square},
    {"reciprocal", reciprocal},
    {"floor", floor},
    {"ceil", ceil},
    {"round", import_round},
    {"trunc", trunc},
    {"sqrt", sqrt},
    {"rsqrt", rsqrt},
    {"exp", exp},
    {"expm1", expm1},
    {"log", log},
    {"log1p", log1p},
    {"log2", [](const Tensor& x) { return log(x) / std::numbers::ln2; }},
    {"log10", [](const Tensor& x) { return log(x) / std::numbers::ln10; }},
    {"sin", sin},
    {"cos", cos},
    {"tan", tan},
    {"asin", asin},
    {"acos", acos},
    {"atan", atan},
    {"sinh", sinh},
    {"cosh", cosh},
    {"tanh", tanh},
    {"sigmoid", sigmoid},
    {"erf", erf},
    {"conj", conj},
    {"real", real},
    {"imag", imag},
    {"complex", complex},
    {"as_real",
     [](const Tensor& x) {
       return stack({real(x), imag(x)}, -1);
     }},
    {"as_complex", [](const Tensor& x) { return complex(select(x, -1, 0), select(x, -1, 1)); }},

    {"equal", equal},
    {"not_equal", not_equal},
    {"less_than", less_than},
    {"less_equal", less_equal},
    {"greater_than", greater_than},
    {"greater_equal", greater_equal},
    {"isnan", isnan},
    {"isinf", isinf},
    {"isfinite", isfinite},
    {"isclose", isclose},
    {"allclose", [](const Use& op) { return all(isclose(op)); }},
    {"logical_and", [](const Use& op) { return logical_and(op.input(0), op.input(1)); }},
    {"logical_or", [](const Use& op) { return logical_or(op.input(0), op.input(1)); }},
    {"logical_xor", [](const Use& op) { return logical_xor(op.input(0), op.input(1)); }},
    {"logical_not", logical_not},
    {"bitwise_and", bitwise_and},
    {"bitwise_or", bitwise_or},
    {"bitwise_xor", bitwise_xor},
    {"bitwise_not", bitwise_not},

    {"relu", relu},
    {"relu6", relu6},
    {"leaky_relu", [](const Use& op) { return leaky_relu(op.input(), op.real("negative_slope")); }},
    {"prelu", prelu},
    {"elu", [](const Use& op) { return elu(op.input(), op.real("alpha")); }},
    {"celu", [](const Use& op) { return elu(op.input() / op.real("alpha"), 1) * op.real("alpha"); }},
    {"selu", [](const Use& op) { return elu(op.input(), op.real("alpha")) * op.real("scale"); }},
    {"gelu", [](const Use& op) { return gelu(op.input(), op.flag("approximate")); }},
    {"silu", silu},
    {"swish", silu},
    {"mish", mish},
    {"softplus", [](const Use& op) { return softplus(op.input(), op.real("beta"), op.real("threshold")); }},
    {"logsigmoid", log_sigmoid},
    {"hardsigmoid", [](const Use& op) { return hardsigmoid(op.input(), op.real("slope"), op.real("offset")); }},
    {"hardswish", hardswish},
    {"hardtanh", [](const Use& op) { return clip(op.input(), op.real("t_min"), op.real("t_max")); }},
    {"softsign", [](const Tensor& x) { return x / (abs(x) + 1); }},
    {"tanh_shrink", [](const Tensor& x) { return x - tanh(x); }},
    {"softshrink", softshrink},
    {"hardshrink", [](const Use& op) { return where(abs(op.input()) <= op.real("threshold"), 0, op.input()); }},
    {"thresholded_relu", thresholded_relu},

    {"sum", import_sum},
    {"prod", [](const Use& op) { return cast(reduction<prod>(op), op.input().dtype()); }},
    {"mean", [](const Use& op) { return cast(reduction<mean>(op), op.input().dtype()); }},
    {"mean_all", [](const Tensor& x) { return mean(x); }},
    {"max", reduction<max>},
    {"min", reduction<min>},
    {"amax", reduction<max>},
    {"amin", reduction<min>},
    {"all", reduction<all>},
    {"any", reduction<any>},
    {"logsumexp", reduction<logsumexp>},
    {"frobenius_norm", reduction<frobenius_norm>},
    {"p_norm", p_norm},
    {"cumsum", import_cumsum},
    {"cumprod", import_cumprod},

    {"matmul", product},
    {"einsum", [](const Use& op) { return einsum(op.string("equation"), op.list()); }},
    {"bmm", product},
    {"mv", product},
    {"dot", [](const Use& op) { return cast(sum(op.input(0) * op.input(1), {-1}), op.input().dtype()); }},
    {"addmm",
     [](const Use& op) { return op.input(0) * op.real("beta") + matmul(op.input(1), op.input(2)) * op.real("alpha"); }},
};

}  // namespace

std::span<const ImportRule> math_imports() { return kRules; }

}  // namespace sampan::formats
