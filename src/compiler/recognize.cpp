// Finds activations, norms and attention that a model spells out in pieces.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/affine.h"
#include "compiler/rewrites.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/layer_norm.h"
#include "ops/matmul.h"
#include "ops/reduction.h"
#include "ops/softmax.h"
#include "ops/view.h"

namespace sampan::compiler {
namespace {

// Files store constants such as a sixth to six or seven digits.
bool is_near(std::optional<float> number, double wanted) {
  return number && std::abs(*number - wanted) <= 2e-6 * std::abs(wanted);
}

bool is_map(const Value& y, const Value& x, double factor, double shift) {
  const std::optional<Affine> map = uniform_map(y, x);
  return map && is_near(map->factor(), factor) && is_near(map->shift(), shift);
}

// Tries both orders of the operands.
template <class Match>
Value either_way(const Value& y, Match match) {
  const Value found = match(y.input(0), y.input(1));
  return found ? found : match(y.input(1), y.input(0));
}

bool is_cube(const Value& y, const Value& x) { return y.is(kPow) && y.input() == x && y.input(1).number() == 3; }

// sqrt(2 / pi) * (x + 0.044715 * x^3)
bool is_gelu_polynomial(const Value& y, const Value& x) {
  const Affine outer = uniform_origins(y).back();
  if (!outer.x.is(kAdd) || !is_near(outer.factor(), std::numbers::sqrt2 * std::numbers::inv_sqrtpi) ||
      outer.shift() != 0)
    return false;
  return static_cast<bool>(either_way(outer.x, [&](const Value& plain, const Value& other) {
    const Affine cubic = uniform_origins(other).back();
    return plain == x && is_cube(cubic.x, x) && is_near(cubic.factor(), 0.044715) && cubic.shift() == 0 ? x : Value();
  }));
}

// x * gate, as `factor` times the op of x.
struct Gated {
  const Op* op = nullptr;
  float factor = 1;
};

Gated gated_activation(const Value& x, const Affine& gate) {
  const Value& g = gate.x;
  if (gate.shift() == gate.factor()) {
    if (g.is(kErf) && is_map(g.input(), x, 1 / std::numbers::sqrt2, 0)) return {&kGelu, 2 * gate.factor()};
    if (g.is(kTanh) && is_gelu_polynomial(g.input(), x)) return {&kGeluTanh, 2 * gate.factor()};
  }
  if (gate.shift() != 0) return {};
  if (g.is(kSigmoid) && g.input() == x) return {&kSilu, gate.factor()};
  if (g.is(kHardsigmoid) && g.input() == x && is_near(g.input(1).number(), 1.0 / 6) && g.input(2).number() == 0.5F) {
    return {&kHardswish, gate.factor()};
  }
  const bool is_relu6 = g.is(kRelu6) || (g.is(kClip) && g.input(1).number() == 0 && g.input(2).number() == 6);
  return is_relu6 && is_map(g.input(), x, 1, 3) ? Gated{&kHardswish, 6 * gate.factor()} : Gated{};
}

// The first of the trailing axes that y is the mean over, with them kept.
std::optional<int64_t> trailing_mean(const Value& y) {
  if (!y.is(kMean)) return std::nullopt;
  const auto& [axes, keepdim] = y.attrs<Reduction>();
  if (!keepdim || axes.empty() || axes[0] + axes.size() != y.rank()) return std::nullopt;
  return axes[0];
}

bool is_square(const Value& y, FunctionRef<bool(const Value&)> is_base) {
  if (y.is(kMultiply)) return is_base(y.input(0)) && is_base(y.input(1));
  return (y.is(kSquare) || (y.is(kPow) && y.input(1).number() == 2)) && is_base(y.input());
}

// x, if y is x minus its mean over the axes from `first_axis` on.
Value uncentred(const Value& y, int64_t first_axis) {
  const bool centres = y.is(kSubtract) && trailing_mean(y.input(1)) == first_axis && y.input(1).input() == y.input(0);
  return centres ? y.input(0) : Value();
}

// deviation / sqrt(radicand)
Value norm_of(const Value& deviation, const Value& radicand) {
  const Affine padded = uniform_origins(radicand).back();
  const std::optional<int64_t> first_axis = trailing_mean(padded.x);
  if (!first_axis || padded.factor() != 1 || padded.shift() < 0) return {};
  const Value x = uncentred(deviation, *first_axis);
  // Models often subtract the mean twice over.
  const auto is_deviation = [&](const Value& base) {
    return base == deviation || (x && uncentred(base, *first_axis) == x);
  };
  if (!is_square(padded.x.input(), is_deviation) || padded.x.rank() != deviation.rank()) return {};
  const LayerNorm norm{*first_axis, padded.shift(), static_cast<bool>(x)};
  return deviation.editor().emit(x ? kLayerNorm : kRmsNorm, {x ? x : deviation, {}, {}}, norm, deviation.spec());
}

Value swapped(const Value& x, int first, int second) {
  Permutation permutation{{0, 1, 2, 3}};
  std::swap(permutation.axes[first], permutation.axes[second]);
  return x.editor().emit(kTranspose, {x}, permutation);
}

// Takes the factors off y for as long as nothing else reads them.
Value unscaled(Value y, double& scale) {
  for (std::optional<Affine> map; y.uses() == 1 && (map = affine_of(y)) && map->is_uniform() && map->shift() == 0;
       y = map->x) {
    scale *= map->factor();
  }
  return y;
}

// x as a batch of the result's sizes, with `length` on one of its last two axes.
Value spread(const Value& x, const Value& y, int axis, Size length) {
  Shape shape = x.shape();
  std::copy_n(y.shape().begin(), y.rank() - 2, shape.begin());
  shape[axis] = length;
  return x.editor().emit(kBroadcast, {x}, NewShape{shape});
}

Value attention_of(const Value& y, const Value& scores, const Value& mask) {
  double scale = 1;
  const Value product = unscaled(scores, scale);
  if (!product.is_lone(kMatmul) || product.attrs<Transposes>().x) return {};
  Values operands{unscaled(product.input(0), scale), unscaled(product.input(1), scale), y.input(1)};
  const int rank = y.rank(), rows = rank - 2, columns = rank - 1;
  const Shape& weights = y.input().shape();
  const auto has_rank = [&](const Value& operand) { return operand.rank() == rank; };
  if (scale <= 0 || !std::ranges::all_of(operands, has_rank)) return {};
  // Scores that are known to be shared would be computed again for each use.
  for (int axis = 0; axis < rank; ++axis) {
    if (product.shape()[axis] == 1 && (axis < rows ? y.shape() : weights)[axis] != 1) return {};
  }

  // An unknown size may turn out to be 1 and broadcast, against the mask too, which attention's own sizes do not.
  operands[0] = spread(operands[0], y, rows, weights[rows]);
  operands[1] = spread(operands[1], y, product.attrs<Transposes>().y ? rows : columns, weights[columns]);
  operands[2] = spread(operands[2], y, rows, operands[2].shape()[rows]);
  Editor& editor = y.editor();
  for (Value& operand : operands) {
    const Shape& shape = operand.shape();
    if (rank == 3) operand = editor.emit(kReshape, {operand}, NewShape{{1, shape[0], shape[1], shape[2]}});
  }
  if (!product.attrs<Transposes>().y) operands[1] = swapped(operands[1], 2, 3);
  if (y.attrs<Transposes>().y) operands[2] = swapped(operands[2], 2, 3);
  for (Value& operand : operands) operand = swapped(operand, 1, 2);
  operands.push_back(mask);
  const Value mixed = swapped(editor.emit(kAttention, operands, AttentionScores{.scale = scale}), 1, 2);
  const Shape& shape = mixed.shape();
  return rank == 3 ? editor.emit(kReshape, {mixed}, NewShape{{shape[1], shape[2], shape[3]}}) : mixed;
}

}  // namespace

Value recognize_activation(const Value& y) {
  if (!y.is(kMultiply) || !y.is_float32()) return {};
  return either_way(y, [&](const Value& left, const Value& right) -> Value {
    const Affine gate = uniform_origins(right).back();
    for (const Affine& scaled : uniform_origins(left)) {
      const Gated gated = gated_activation(scaled.x, gate);
      if (gated.op == nullptr || scaled.shift() != 0 || scaled.x.rank() != y.rank()) continue;
      const Value activated = y.editor().emit(*gated.op, {scaled.x}, {}, y.spec());
      return emit(Affine{.x = activated, .factors = {scaled.factor() * gated.factor}});
    }
    return {};
  });
}

Value recognize_norm(const Value& y) {
  if (!y.is_float32()) return {};
  if (y.is(kDivide) && y.input(1).is(kSqrt)) return norm_of(y.input(0), y.input(1).input());
  if (!y.is(kMultiply)) return {};
  return either_way(y, [](const Value& deviation, const Value& gain) {
    return gain.is(kRsqrt) ? norm_of(deviation, gain.input()) : Value();
  });
}

Value fold_into_norm(const Value& y) {
  const std::optional<Affine> outer = affine_of(y);
  if (!outer || !(outer->x.is_lone(kLayerNorm) || outer->x.is_lone(kRmsNorm))) return {};
  const Value& norm = outer->x;
  const int last = y.rank() - 1;
  if (norm.attrs<LayerNorm>().first_axis != last || outer->axis != last) return {};
  if (norm.is(kRmsNorm) && outer->shifts != std::vector<float>{0}) return {};
  const auto width = static_cast<size_t>(y.shape()[last].value());
  Affine inner{
      .x = norm.input(), .axis = last, .factors = std::vector<float>(width, 1), .shifts = std::vector<float>(width)};
  for (const int index : {1, 2}) {
    const Value given = norm.input(index);
    if (given && (!given.constant().defined() || !given.is_float32())) return {};
    if (given) (index == 1 ? inner.factors : inner.shifts) = to_vector<float>(given.constant());
  }
  const std::optional<Affine> both = compose(*outer, inner);
  if (!both) return {};
  const auto row = [&](const std::vector<float>& numbers) {
    return y.editor().constant(from_vector(numbers, {width}));
  };
  const Values inputs{inner.x, row(both->factors), norm.is(kRmsNorm) ? Value() : row(both->shifts)};
  return y.editor().emit(*norm.node()->op, inputs, norm.attrs<LayerNorm>(), y.spec());
}

Value recognize_attention(const Value& y) {
  if (!y.is(kMatmul) || !y.is_float32() || y.attrs<Transposes>().x || (y.rank() != 3 && y.rank() != 4)) return {};
  const Value weights = y.input();
  if (!weights.is_lone(kSoftmax) || weights.attrs<SoftmaxAxis>().axis != y.rank() - 1) return {};
  const Value scores = weights.input();
  if (!scores.is_lone(kAdd)) return attention_of(y, scores, {});
  return either_way(scores, [&](const Value& products, const Value& mask) { return attention_of(y, products, mask); });
}

}  // namespace sampan::compiler
