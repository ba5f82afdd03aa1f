// The legacy forms of elementwise ops, activations, reductions and matrix products.
#include "formats/program_builder.h"
#include "formats/translator.h"

namespace sampan::formats {
namespace {

// `axis` lines the operand of fewer axes up with the other from that axis on.
void align(Translator& translator, const OpDesc& op, Operation& operation) {
  const int64_t axis = op.number("axis", -1).integer();
  if (axis == -1) return;
  Operation aligned;
  aligned.name = "legacy.align";
  aligned.operands = operation.operands;
  aligned.attributes = {int32("axis", axis)};
  for (ValueNumber& operand : operation.operands) aligned.results.push_back({operand = translator.new_value(), {}});
  translator.emit(std::move(aligned));
}

constexpr LegacyRule binary(std::string_view type, std::string_view name = {}) {
  return {type, name, "X Y", "Out", "", align};
}

void reduce_all(Translator& translator, const OpDesc& op, Operation& operation) {
  if (op.number("reduce_all").integer() != 0) operation.operands[1] = translator.constant({});
}

constexpr LegacyRule reduction(std::string_view type, std::string_view name = {}) {
  return {type, name, "X @dim|@axis=0", "Out+", "keepdim<keep_dim dtype<out_dtype=-1", reduce_all};
}

// Each output of an exported model passes through one that changes nothing.
void scale(Translator& /*translator*/, const OpDesc& op, Operation& operation) {
  if (!op.input("ScaleTensor").empty() || op.number("scale", 1).real() != 1 || op.number("bias").real() != 0) return;
  operation.name = "assign";
  operation.operands.resize(1);
}

constexpr LegacyRule kRules[] = {
    binary("elementwise_add", "add"),
    binary("elementwise_sub", "subtract"),
    binary("elementwise_mul", "multiply"),
    binary("elementwise_div", "divide"),
    binary("elementwise_floordiv", "floor_divide"),
    binary("elementwise_mod", "remainder"),
    binary("elementwise_pow"),
    binary("elementwise_max", "maximum"),
    binary("elementwise_min", "minimum"),
    binary("elementwise_fmax", "fmax"),
    binary("elementwise_fmin", "fmin"),
    binary("elementwise_heaviside", "heaviside"),
    {"minus", "subtract", "X Y"},
    {"atan2", "", "X1 X2"},
    {"pow", "legacy.pow", "X FactorTensor|@factor=1"},
    {"scale", "", "X ScaleTensor|@scale=1", "Out", "bias=0 bias_after_scale=1", scale},
    {"clip", "", "X Min|@min Max|@max"},
    {"where", "", "Condition X Y"},
    {"lerp", "", "X Y Weight"},
    {"sum", "add_n", "X*"},
    {"cast", "", "X", "Out", "dtype<out_dtype"},
    {"transfer_dtype", "cast", "X", "Out", "dtype<out_dtype"},

    {"abs"},
    {"sign"},
    {"square"},
    {"reciprocal"},
    {"floor"},
    {"ceil"},
    {"round"},
    {"trunc"},
    {"sqrt"},
    {"rsqrt"},
    {"exp"},
    {"expm1"},
    {"log"},
    {"log1p"},
    {"log2"},
    {"log10"},
    {"sin"},
    {"cos"},
    {"tan"},
    {"asin"},
    {"acos"},
    {"atan"},
    {"sinh"},
    {"cosh"},
    {"tanh"},
    {"asinh"},
    {"acosh"},
    {"atanh"},
    {"sigmoid"},
    {"logit", "", "X", "Out", "eps=1e-6"},
    {"erf"},
    {"angle"},
    {"conj"},
    {"real"},
    {"imag"},
    {"complex", "", "X Y"},
    {"as_real"},
    {"as_complex"},

    binary("equal"),
    binary("not_equal"),
    binary("less_than"),
    binary("less_equal"),
    binary("greater_than"),
    binary("greater_equal"),
    {"equal_all", "", "X Y", "Out+"},
    {"isnan_v2", "isnan"},
    {"isinf_v2", "isinf"},
    {"isfinite_v2", "isfinite"},
    {"isclose", "", "Input Other Rtol|@rtol=1e-5 Atol|@atol=1e-8"},
    {"allclose", "", "Input Other Rtol|@rtol=1e-5 Atol|@atol=1e-8", "Out+"},
    binary("logical_and"),
    binary("logical_or"),
    binary("logical_xor"),
    {"logical_not"},
    binary("bitwise_and"),
    binary("bitwise_or"),
    binary("bitwise_xor"),
    {"bitwise_not"},

    {"relu"},
    {"relu6", "legacy.relu6", "X", "Out", "threshold=6"},
    {"leaky_relu", "", "X", "Out", "negative_slope<alpha=0.02"},
    {"prelu", "", "X Alpha", "Out", "mode=all"},
    {"elu", "", "X", "Out", "alpha=1"},
    {"celu", "", "X", "Out", "alpha=1"},
    {"selu", "", "X", "Out", "scale=1.0507009873554805 alpha=1.6732632423543772"},
    {"gelu"},
    {"silu"},
    {"swish", "legacy.swish", "X", "Out", "beta=1"},
    {"mish"},
    {"softplus", "", "X", "Out", "beta=1 threshold=20"},
    {"soft_relu", "legacy.soft_relu", "X", "Out", "threshold=40"},
    {"logsigmoid"},
    {"hard_sigmoid", "hardsigmoid", "X", "Out", "slope=0.2 offset=0.5"},
    {"hard_swish", "legacy.hard_swish", "X", "Out", "threshold=6 scale=6 offset=3"},
    {"brelu", "hardtanh", "X", "Out", "t_min=0 t_max=24"},
    {"stanh", "", "X", "Out", "scale_a=0.67 scale_b=1.7159"},
    {"softsign"},
    {"tanh_shrink"},
    {"softshrink", "", "X", "Out", "threshold<lambda=0.5"},
    {"hard_shrink", "hardshrink", "X", "Out", "threshold=0.5"},
    {"thresholded_relu", "", "X", "Out", "threshold=1"},

    reduction("reduce_sum", "sum"),
    reduction("reduce_prod", "prod"),
    reduction("reduce_mean", "mean"),
    reduction("reduce_max", "max"),
    reduction("reduce_min", "min"),
    reduction("reduce_amax", "amax"),
    reduction("reduce_amin", "amin"),
    reduction("reduce_all", "all"),
    reduction("reduce_any", "any"),
    reduction("logsumexp"),
    reduction("frobenius_norm"),
    {"mean", "mean_all", "X", "Out+"},
    {"p_norm", "", "X", "Out+", "porder=2 axis=-1"},
    {"norm", "", "X", "Out Norm", "epsilon=1e-10"},
    {"l1_norm", "", "X", "Out+"},
    {"squared_l2_norm"},
    {"dist", "", "X Y", "Out+", "p=2"},
    {"clip_by_norm"},
    {"renorm"},
    {"trace", "", "Input", "Out+", "offset=0 axis1=0 axis2=1"},
    {"kthvalue", "", "X", "Out Indices", "k=1 axis=-1"},
    {"bincount", "", "X Weights @minlength=0"},
    {"segment_pool", "", "X SegmentIds", "Out", "pooltype=SUM"},
    {"graph_send_recv", "send_u_recv", "X Src_index Dst_index Out_size|@out_size=0", "Out", "reduce_op<pool_type"},
    {"cos_sim", "legacy.cos_sim", "X Y"},
    {"cumsum", "", "X @axis=-1"},
    {"cumprod"},

    {"einsum", "", "Operands*"},
    {"matmul_v2", "matmul", "X Y", "Out+", "transpose_x<trans_x transpose_y<trans_y"},
    {"matmul", "legacy.matmul", "X Y", "Out+", "alpha=1"},
    {"mul", "legacy.mul", "X Y", "Out", "x_num_col_dims=1 y_num_col_dims=1"},
    {"fc", "legacy.fc", "Input W Bias", "Out", "x_num_col_dims<in_num_col_dims=1 y_num_col_dims=1"},
    {"dot", "", "X Y", "Out+"},
    {"bmm", "", "X Y"},
    {"mv", "", "X Vec"},
    {"addmm", "", "Input X Y", "Out", "alpha<Alpha=1 beta<Beta=1"},
    {"multi_dot", "", "X*"},
    {"bilinear_tensor_product", "bilinear", "X Y Weight Bias"},
    {"cross", "", "X Y", "Out", "axis<dim=9"},
    {"kron", "", "X Y"},
    {"spectral_norm", "", "Weight U V", "Out", "dim=0 power_iters=1 eps=1e-12"},
    {"inverse", "", "Input", "Output"},
    {"determinant", "det", "Input", "Out+"},
    {"solve", "", "X Y"},
    {"matrix_power"},
};

}  // namespace

std::span<const LegacyRule> legacy_math() { return kRules; }

}  // namespace sampan::formats
