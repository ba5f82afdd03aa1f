// Turns convolutions and products with constant weights into fused layers, which take over what follows them.
#include <cmath>
#include <limits>

#include "compiler/affine.h"
#include "compiler/layer.h"
#include "compiler/rewrites.h"
#include "compiler/sizes.h"
#include "ops/activation.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/view.h"
#include "sampan/ops/creation.h"

namespace sampan::compiler {
namespace {

using Activation = Epilogue::Activation;
using Residual = Epilogue::Residual;

// Each layer packs a copy of its own, and an unrolled loop may read one weight hundreds of times.
constexpr int kMostUsesOfWeight = 8;

bool is_convolution(const Value& y) { return y.is(kConvolution) || y.is(kConvolutionTranspose); }

bool can_be_packed(const Value& y, const Value& weight, const Value& bias) {
  return y.is_float32() && !y.input().constant().defined() && weight.constant().defined() &&
         !weight.shape().contains(0) && weight.uses() <= kMostUsesOfWeight && (!bias || bias.constant().defined());
}

Value or_zeros(const Value& bias, Editor& editor, Size count) {
  return bias ? bias : editor.constant(zeros({count}, DType::kFloat32));
}

// As an epilogue with nothing else. Its operand is the node's first input.
std::optional<Epilogue> activation_of(const Value& y) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (y.node() == nullptr || !y.node()->op->has(kElementwise) || !y.is_float32() || y.rank() != y.input().rank())
    return std::nullopt;
  SmallVector<float, 2> numbers;
  for (int i = 1; i < y.node()->inputs.size(); ++i) {
    const std::optional<float> number = y.input(i).number();
    if (!number || std::isnan(*number)) return std::nullopt;
    numbers.push_back(*number);
  }
  const auto with = [](Activation activation, float alpha = 0, float beta = 0) {
    return Epilogue{.activation = activation, .alpha = alpha, .beta = beta};
  };
  if (y.is(kRelu)) return with(Activation::kClip, 0, kInfinity);
  if (y.is(kRelu6)) return with(Activation::kClip, 0, 6);
  if (y.is(kMaximum)) return with(Activation::kClip, numbers[0], kInfinity);
  if (y.is(kClip) && numbers[0] <= numbers[1]) return with(Activation::kClip, numbers[0], numbers[1]);
  if (y.is(kLeakyRelu)) return with(Activation::kLeakyRelu, numbers[0]);
  if (y.is(kHardsigmoid)) return with(Activation::kHardsigmoid, numbers[0], numbers[1]);
  if (y.is(kHardswish)) return with(Activation::kHardswish);
  if (y.is(kSigmoid)) return with(Activation::kSigmoid);
  if (y.is(kSilu)) return with(Activation::kSilu);
  if (y.is(kTanh)) return with(Activation::kTanh);
  if (y.is(kGelu)) return with(Activation::kGelu);
  if (y.is(kGeluTanh)) return with(Activation::kGeluTanh);
  return std::nullopt;
}

// The axis of a view's input that is the view's `axis`, or none.
int axis_before_view(const Value& view, int axis) {
  if (view.is(kTranspose)) return static_cast<int>(view.attrs<Permutation>().axes[axis]);
  const auto after = [](const Shape& shape, int from) {
    return element_count(Shape(shape.begin() + from + 1, shape.end()));
  };
  const Shape& source = view.input().shape();
  for (int candidate = 0; candidate < source.size(); ++candidate) {
    if (source[candidate] == view.shape()[axis] && after(source, candidate) == after(view.shape(), axis))
      return candidate;
  }
  return Affine::kNoAxis;
}

bool is_lone_view_of_layer(const Value& y) {
  if (!y.is_lone(kReshape) && !y.is_lone(kTranspose)) return false;
  const Value x = y.input().is_lone(kReshape) || y.input().is_lone(kTranspose) ? y.input().input() : y.input();
  return x.is_lone(kConvolutionChain) || x.is_lone(kFusedLinear);
}

}  // namespace

// The views around the result cost nothing, since kernels read any strides.
Value make_convolution_planar(const Value& y) {
  if (!is_convolution(y) || y.rank() > 4 || !can_be_packed(y, y.input(1), y.input(2))) return {};
  Editor& editor = y.editor();
  const Op& op = *y.node()->op;
  Convolution c = y.attrs<Convolution>();
  if (c.channels_last) {
    c.channels_last = false;
    const Permutation in{y.rank() == 3 ? Ints{0, 2, 1} : Ints{0, 3, 1, 2}};
    const Permutation out{y.rank() == 3 ? Ints{0, 2, 1} : Ints{0, 2, 3, 1}};
    const Value result = editor.emit(op, {editor.emit(kTranspose, {y.input()}, in), y.input(1), y.input(2)}, c);
    return editor.emit(kTranspose, {result}, out);
  }
  if (y.rank() == 4) return {};
  for (Ints* steps : {&c.stride, &c.dilation}) steps->insert(steps->begin(), 1);
  for (Shape* sides : {&c.before, &c.after, &c.output_padding}) {
    if (!sides->empty()) sides->insert(sides->begin(), 0);
  }
  const auto one_row = [&](const Value& x) {
    return editor.emit(kReshape, {x}, NewShape{{x.shape()[0], x.shape()[1], 1, x.shape()[2]}});
  };
  const Value result = editor.emit(op, {one_row(y.input(0)), one_row(y.input(1)), y.input(2)}, c);
  return editor.emit(kReshape, {result}, NewShape{y.shape()}, y.spec());
}

Value start_convolution(const Value& y) {
  if (!is_convolution(y) || y.rank() != 4 || !can_be_packed(y, y.input(1), y.input(2))) return {};
  const ConvolutionChain chain{{{.convolution = y.attrs<Convolution>(), .transposed = y.is(kConvolutionTranspose)}}};
  const Values inputs{y.input(), {}, {}, y.input(1), or_zeros(y.input(2), y.editor(), y.shape()[1])};
  return y.editor().emit(kConvolutionChain, inputs, chain, y.spec());
}

Value start_linear(const Value& y) {
  if (!y.is(kLinear) && !(y.is(kMatmul) && !y.attrs<Transposes>().x)) return {};
  Editor& editor = y.editor();
  Value weight = y.input(1);
  const Value bias = y.is(kLinear) ? y.input(2) : Value();
  if (weight.rank() != 2 || !can_be_packed(y, weight, bias)) return {};
  if (y.is(kMatmul) && y.attrs<Transposes>().y) weight = editor.constant(swap_axes(weight.constant(), 0, 1));
  return editor.emit(kFusedLinear, {y.input(), weight, or_zeros(bias, editor, weight.shape()[1]), {}}, Epilogue{},
                     y.spec());
}

Value absorb_affine(const Value& y) {
  const std::optional<Affine> affine = affine_of(y);
  std::optional<Layer> layer = affine ? Layer::lone(affine->x) : std::nullopt;
  if (!layer || !affine->varies_only_along(layer->channel_axis())) return {};
  Epilogue& epilogue = layer->epilogue();
  if (epilogue.is_empty()) {
    std::vector<float> bias = to_vector<float>(layer->bias().constant());
    for (size_t i = 0; i < bias.size(); ++i) bias[i] = bias[i] * affine->factor(i) + affine->shift(i);
    layer->bias() = y.editor().constant(from_vector(bias, {bias.size()}));
    if (affine->scales()) layer->scale_weight(affine->factors);
    return layer->emit();
  }
  if (!affine->is_uniform() || epilogue.residual == Residual::kAfter) return {};
  epilogue.scale *= affine->factor();
  epilogue.shift = epilogue.shift * affine->factor() + affine->shift();
  return layer->emit();
}

Value absorb_activation(const Value& y) {
  std::optional<Epilogue> activation = activation_of(y);
  std::optional<Layer> layer = activation ? Layer::lone(y.input()) : std::nullopt;
  if (!layer) return {};
  Epilogue& epilogue = layer->epilogue();
  if (epilogue.activation != Activation::kNone || epilogue.rescales() || epilogue.residual == Residual::kAfter)
    return {};
  activation->residual = epilogue.residual;
  epilogue = *activation;
  return layer->emit();
}

Value absorb_residual(const Value& y) {
  if (!y.is(kAdd) || !seem_equal(y.input(0).shape(), y.input(1).shape())) return {};
  for (const int side : {1, 0}) {
    std::optional<Layer> layer = Layer::lone(y.input(side));
    // A prepared kernel is not given constants when it runs.
    if (!layer || layer->residual() || y.input(1 - side).constant().defined()) continue;
    layer->residual() = y.input(1 - side);
    layer->epilogue().residual = layer->epilogue().is_empty() ? Residual::kBefore : Residual::kAfter;
    if (const Value fused = layer->emit()) return fused;
  }
  return {};
}

Value move_before_view(const Value& y) {
  std::optional<Affine> affine = affine_of(y);
  const Value view = affine ? affine->x : activation_of(y) ? y.input() : Value();
  if (!is_lone_view_of_layer(view)) return {};
  Value moved;
  if (affine) {
    if (!affine->is_uniform() && (affine->axis = axis_before_view(view, affine->axis)) == Affine::kNoAxis) return {};
    affine->x = view.input();
    moved = emit(*affine);
  } else {
    Values inputs{view.input()};
    for (int i = 1; i < y.node()->inputs.size(); ++i)
      inputs.push_back(y.editor().constant(reshape(y.input(i).constant(), {})));
    moved = y.editor().emit(*y.node()->op, inputs, {}, view.input().spec());
  }
  return y.editor().emit(*view.node()->op, {moved}, view.node()->attributes.ref(), view.spec());
}

}  // namespace sampan::compiler
