#include "sampan/ops/elementwise.h"

#include "bindings/bind.h"
#include "sampan/ops/activation.h"
#include "sampan/ops/reduction.h"

namespace sampan::python {
namespace {

template <class Signature>
void bind_all(nb::module_& module, std::initializer_list<std::pair<const char*, Signature*>> functions) {
  for (const auto& [name, function] : functions) bind(module, name, function);
}

}  // namespace

void bind_elementwise(nb::module_& module) {
  bind_all<Tensor(const Tensor&)>(module, {{"clone", clone},
                                           {"stop_gradient", stop_gradient},
                                           {"negative", negative},
                                           {"abs", abs},
                                           {"sign", sign},
                                           {"square", square},
                                           {"reciprocal", reciprocal},
                                           {"floor", floor},
                                           {"ceil", ceil},
                                           {"round", round},
                                           {"trunc", trunc},
                                           {"sqrt", sqrt},
                                           {"rsqrt", rsqrt},
                                           {"exp", exp},
                                           {"expm1", expm1},
                                           {"log", log},
                                           {"log1p", log1p},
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
                                           {"isnan", isnan},
                                           {"isinf", isinf},
                                           {"isfinite", isfinite},
                                           {"logical_not", logical_not},
                                           {"bitwise_not", bitwise_not},
                                           {"to_inexact", to_inexact},
                                           {"relu", relu},
                                           {"relu6", relu6},
                                           {"silu", silu},
                                           {"mish", mish},
                                           {"log_sigmoid", log_sigmoid},
                                           {"hardswish", hardswish}});
  bind_all<Tensor(const Operand&, const Operand&)>(module, {{"add", add},
                                                            {"subtract", subtract},
                                                            {"multiply", multiply},
                                                            {"divide", divide},
                                                            {"floor_divide", floor_divide},
                                                            {"remainder", remainder},
                                                            {"pow", pow},
                                                            {"maximum", maximum},
                                                            {"minimum", minimum},
                                                            {"atan2", atan2},
                                                            {"complex", complex},
                                                            {"equal", equal},
                                                            {"not_equal", not_equal},
                                                            {"less_than", less_than},
                                                            {"less_equal", less_equal},
                                                            {"greater_than", greater_than},
                                                            {"greater_equal", greater_equal},
                                                            {"bitwise_and", bitwise_and},
                                                            {"bitwise_or", bitwise_or},
                                                            {"bitwise_xor", bitwise_xor}});
  bind_all<Tensor(const Tensor&, const Tensor&)>(
      module, {{"logical_and", logical_and}, {"logical_or", logical_or}, {"logical_xor", logical_xor}});
  bind_all<Tensor(const Tensor&, const Operand&, const Operand&)>(module,
                                                                  {{"where", where}, {"clip", clip}, {"scale", scale}});
  bind_all<Tensor(const Tensor&, const Ints&, bool)>(module, {{"sum", sum},
                                                              {"prod", prod},
                                                              {"mean", mean},
                                                              {"max", max},
                                                              {"min", min},
                                                              {"amax", max},
                                                              {"amin", min},
                                                              {"all", all},
                                                              {"any", any},
                                                              {"logsumexp", logsumexp}});
  bind(module, "cast", cast);
  bind(module, "sum_to", sum_to);
  bind(module, "leaky_relu", leaky_relu);
  bind(module, "elu", elu);
  bind(module, "gelu", gelu);
  bind(module, "softplus", softplus);
  bind(module, "hardsigmoid", hardsigmoid);
  bind(module, "hardtanh", hardtanh);
  bind(module, "softshrink", softshrink);
  bind(module, "softsign", softsign);
}

}  // namespace sampan::python
