// Keeps whole images from being written to memory only to be read again.
#include <algorithm>

#include "compiler/affine.h"
#include "compiler/rewrites.h"
#include "compiler/sizes.h"
#include "ops/elementwise.h"
#include "ops/fused_layers.h"
#include "ops/movement.h"
#include "ops/pooling.h"
#include "ops/resample.h"

namespace sampan::compiler {
namespace {

constexpr size_t kMostAddedParts = 8;
constexpr int64_t kMostRepeats = 64;

// An image times a gate or none, with every pixel repeated.
struct Part {
  Value image;
  Value gate;
  MergedImages::Repeats repeats;

  bool is_plain() const { return !gate && repeats.height == 1 && repeats.width == 1; }
};

bool is_image(const Value& x) { return x.rank() == 4 && x.is_float32(); }

Part gated(const Value& y) {
  if (!y.is_lone(kMultiply) || !is_image(y)) return {.image = y};
  for (const int side : {0, 1}) {
    const Value image = y.input(side), gate = y.input(1 - side);
    const Shape& shape = image.shape();
    if (image.rank() != 4 || image.constant().defined() || gate.constant().defined()) continue;
    if (seem_equal(gate.shape(), {shape[0], shape[1], 1, 1})) return {.image = image, .gate = gate};
  }
  return {.image = y};
}

// Only for a power of two is nearest sampling sure to repeat each pixel evenly.
std::optional<int64_t> repeats_along(const Value& y, int axis) {
  const auto& options = y.attrs<Interpolation>();
  for (int64_t repeats = 1; repeats <= kMostRepeats; repeats *= 2) {
    const bool steps_so = options.scales.empty() || options.scales[axis] == static_cast<double>(repeats);
    if (steps_so && options.size[axis] == y.input().shape()[axis + 2] * repeats) return repeats;
  }
  return std::nullopt;
}

Part part_of(const Value& y) {
  if (!y.is_lone(kInterpolate) || !is_image(y)) return gated(y);
  const auto& options = y.attrs<Interpolation>();
  const std::optional<int64_t> height = repeats_along(y, 0), width = repeats_along(y, 1);
  if (options.mode != SampleMode::kNearest || options.align_corners || !height || !width) return {.image = y};
  Part part = gated(y.input());
  part.repeats = {*height, *width};
  return part;
}

void append_parts(const Value& y, bool adds, std::vector<Part>& parts) {
  if (!adds || !y.is_lone(kMergeImages) || !y.attrs<MergedImages>().adds ||
      y.attrs<MergedImages>().parts.size() >= kMostAddedParts) {
    return parts.push_back(part_of(y));
  }
  for (int i = 0; const MergedImages::Repeats repeats : y.attrs<MergedImages>().parts) {
    parts.push_back({y.input(MergedImages::image_of(i)), y.input(MergedImages::gate_of(i)), repeats});
    ++i;
  }
}

// Whether one may broadcast to the other's size, judging by what is known.
bool broadcasts(const Value& a, const Value& b) {
  for (int axis = 0; axis < a.rank(); ++axis) {
    if ((a.shape()[axis] == 1) != (b.shape()[axis] == 1)) return true;
  }
  return false;
}

}  // namespace

// x + x * gate is x * (gate + 1).
Value factor_gate(const Value& y) {
  if (!y.is(kAdd)) return {};
  for (const int side : {0, 1}) {
    const Part part = gated(y.input(side));
    if (!part.gate || part.image != y.input(1 - side)) continue;
    return y.editor().emit(kMultiply, {part.image, emit(Affine{.x = part.gate, .shifts = {1}})}, {}, y.spec());
  }
  return {};
}

// A layer that is linear and pointwise may come after a global average, which then reads its fewer channels.
Value pool_before_widening(const Value& y) {
  if (!y.is(kAvgPool) || !y.attrs<Pooling>().adaptive || !y.input().is(kConvolutionChain)) return {};
  const Value wide = y.input(), narrow = wide.input();
  const auto& chain = wide.attrs<ConvolutionChain>();
  const auto& [convolution, transposed, epilogue] = chain.layers[0];
  const Shape& weight = wide.input(ConvolutionChain::weight_of(0)).shape();
  const bool is_pointwise = weight[2] == 1 && weight[3] == 1 && convolution.stride == Ints{1, 1} &&
                            convolution.before == Shape{0, 0} && convolution.after == Shape{0, 0};
  if (y.attrs<Pooling>().kernel != Shape{1, 1} || chain.layers.size() > 1 || transposed || !is_pointwise ||
      !epilogue.is_empty() || !known_less(2 * narrow.shape()[1], wide.shape()[1])) {
    return {};
  }
  Values inputs = wide.inputs();
  inputs[ConvolutionChain::kX] = y.editor().emit(kAvgPool, {narrow}, y.attrs<Pooling>());
  return y.editor().emit(kConvolutionChain, inputs, chain, y.spec());
}

Value absorb_gate(const Value& y) {
  if (!y.is(kConvolutionChain) || y.input(ConvolutionChain::kGate)) return {};
  const Part part = gated(y.input());
  Values inputs = y.inputs();
  inputs[ConvolutionChain::kX] = part.image;
  inputs[ConvolutionChain::kGate] = part.gate;
  const auto& chain = y.attrs<ConvolutionChain>();
  if (!part.gate || !y.editor().prepares(kConvolutionChain, inputs, chain)) return {};
  return y.editor().emit(kConvolutionChain, inputs, chain, y.spec());
}

Value extend_chain(const Value& y) {
  if (!y.is(kConvolutionChain) || y.input(ConvolutionChain::kGate)) return {};
  const Value before = y.input();
  if (!before.is_lone(kConvolutionChain) || before.input(ConvolutionChain::kResidual)) return {};
  ConvolutionChain chain = before.attrs<ConvolutionChain>();
  Values inputs = before.inputs();
  inputs[ConvolutionChain::kResidual] = y.input(ConvolutionChain::kResidual);
  for (int i = 0; const ConvolutionLayer& layer : y.attrs<ConvolutionChain>().layers) {
    chain.layers.push_back(layer);
    inputs.push_back(y.input(ConvolutionChain::weight_of(i)));
    inputs.push_back(y.input(ConvolutionChain::bias_of(i++)));
  }
  if (!y.editor().prepares(kConvolutionChain, inputs, chain)) return {};
  return y.editor().emit(kConvolutionChain, inputs, chain, y.spec());
}

Value merge_images(const Value& y) {
  const bool adds = y.is(kAdd);
  if (!is_image(y) || !(adds || (y.is(kConcat) && y.attrs<Concat>().axis == 1))) return {};
  if (adds && (y.input(0).rank() != y.input(1).rank() || broadcasts(y.input(0), y.input(1)))) return {};
  std::vector<Part> parts;
  for (const Value& input : y.inputs()) append_parts(input, adds, parts);
  if (std::ranges::all_of(parts, &Part::is_plain)) return {};
  MergedImages merged{.adds = adds};
  Values inputs;
  for (const Part& part : parts) {
    merged.parts.push_back(part.repeats);
    inputs.insert(inputs.end(), {part.image, part.gate});
  }
  return y.editor().emit(kMergeImages, inputs, merged, y.spec());
}

}  // namespace sampan::compiler
