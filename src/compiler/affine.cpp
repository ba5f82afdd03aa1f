#include "compiler/affine.h"

#include <algorithm>
#include <cmath>

#include "ops/batch_norm.h"
#include "ops/elementwise.h"

namespace sampan::compiler {
namespace {

constexpr size_t kMostOrigins = 5;

// Reads a constant that broadcasts to x along one axis at most, which must be the map's.
bool read_constant(const Value& operand, Affine& affine, std::vector<float>& numbers) {
  const Tensor constant = operand.constant();
  if (!constant.defined() || !operand.is_float32() || constant.rank() > affine.x.rank()) return false;
  for (int back = 1; back <= constant.rank(); ++back) {
    if (constant.size(-back) == 1) continue;
    const int axis = affine.x.rank() - back;
    if (!affine.varies_only_along(axis) || constant.size(-back) != affine.x.shape()[axis]) return false;
    affine.axis = axis;
  }
  numbers = to_vector<float>(constant);
  return !numbers.empty();
}

void negate(std::vector<float>& numbers) {
  for (float& number : numbers) number = -number;
}

std::optional<Affine> arithmetic_of(const Value& y) {
  const bool constant_leads = y.input(0).constant().defined();
  const Value operand = y.input(constant_leads ? 0 : 1);
  Affine affine{.x = y.input(constant_leads ? 1 : 0)};
  const bool shifts = y.is(kAdd) || y.is(kSubtract);
  if (!read_constant(operand, affine, shifts ? affine.shifts : affine.factors)) return std::nullopt;
  if (y.is(kSubtract)) negate(constant_leads ? affine.factors : affine.shifts);
  if (y.is(kDivide)) {
    if (constant_leads) return std::nullopt;
    for (float& factor : affine.factors) factor = 1 / factor;
  }
  return affine;
}

std::optional<Affine> scale_of(const Value& y) {
  Affine affine{.x = y.input()};
  if (read_constant(y.input(1), affine, affine.factors) && read_constant(y.input(2), affine, affine.shifts))
    return affine;
  return std::nullopt;
}

std::optional<Affine> batch_norm_of(const Value& y) {
  enum { kWeight = 1, kBias, kMean, kVariance };
  const Size channels = y.shape()[1];
  for (const int index : {kWeight, kBias, kMean, kVariance}) {
    const Value operand = y.input(index);
    if (operand && (!operand.constant().defined() || operand.shape() != Shape{channels})) return std::nullopt;
  }
  if (channels == 0) return std::nullopt;
  const auto read = [&](int index, float absent) {
    return y.input(index) ? to_vector<float>(y.input(index).constant())
                          : std::vector<float>(static_cast<size_t>(channels.value()), absent);
  };
  Affine affine{y.input(), channels == 1 ? Affine::kNoAxis : 1, read(kWeight, 1), read(kBias, 0)};
  const std::vector<float> mean = read(kMean, 0), variance = read(kVariance, 1);
  for (size_t i = 0; i < mean.size(); ++i) {
    const double factor = affine.factors[i] / std::sqrt(variance[i] + y.attrs<ChannelNorm>().epsilon);
    affine.factors[i] = static_cast<float>(factor);
    affine.shifts[i] = static_cast<float>(affine.shifts[i] - mean[i] * factor);
  }
  return affine;
}

std::optional<Affine> if_finite(std::optional<Affine> affine) {
  const auto is_finite = [](float number) { return std::isfinite(number); };
  if (affine && std::ranges::all_of(affine->factors, is_finite) && std::ranges::all_of(affine->shifts, is_finite)) {
    return affine;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Affine> affine_of(const Value& y) {
  if (y.node() == nullptr || !y.is_float32()) return std::nullopt;
  if (y.is(kAdd) || y.is(kSubtract) || y.is(kMultiply) || y.is(kDivide)) return if_finite(arithmetic_of(y));
  if (y.is(kScale)) return if_finite(scale_of(y));
  if (y.is(kBatchNorm)) return if_finite(batch_norm_of(y));
  return std::nullopt;
}

std::optional<Affine> compose(const Affine& outer, const Affine& inner) {
  if (!inner.is_uniform() && !outer.varies_only_along(inner.axis)) return std::nullopt;
  Affine both{.x = inner.x, .axis = std::max(outer.axis, inner.axis)};
  both.factors.resize(std::max(outer.factors.size(), inner.factors.size()));
  both.shifts.resize(std::max({outer.factors.size(), outer.shifts.size(), inner.shifts.size()}));
  for (size_t i = 0; i < both.factors.size(); ++i) both.factors[i] = outer.factor(i) * inner.factor(i);
  for (size_t i = 0; i < both.shifts.size(); ++i) both.shifts[i] = outer.factor(i) * inner.shift(i) + outer.shift(i);
  return if_finite(both);
}

Value emit(const Affine& affine) {
  if (affine.is_uniform() && affine.factor() == 1 && affine.shift() == 0) return affine.x;
  Editor& editor = affine.x.editor();
  const auto constant = [&](const std::vector<float>& numbers) {
    Shape shape;
    if (numbers.size() > 1) shape = Shape(affine.x.rank() - affine.axis, 1);
    if (numbers.size() > 1) shape[0] = numbers.size();
    return editor.constant(from_vector(numbers, shape));
  };
  return editor.emit(kScale, {affine.x, constant(affine.factors), constant(affine.shifts)}, {}, affine.x.spec());
}

std::vector<Affine> uniform_origins(const Value& y) {
  std::vector<Affine> origins{{.x = y}};
  while (origins.size() < kMostOrigins) {
    std::optional<Affine> step = affine_of(origins.back().x);
    if (step && step->is_uniform()) step = compose(origins.back(), *step);
    if (!step || !step->is_uniform()) break;
    origins.push_back(*step);
  }
  return origins;
}

std::optional<Affine> uniform_map(const Value& y, const Value& x) {
  for (const Affine& origin : uniform_origins(y)) {
    if (origin.x == x) return origin;
  }
  return std::nullopt;
}

}  // namespace sampan::compiler
