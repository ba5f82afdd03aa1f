#include "ops/fused_layers.h"

#include "core/device.h"
#include "core/tensor_state.h"
#include "graph/apply.h"
#include "ops/matmul.h"
#include "sampan/ops/activation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/movement.h"

namespace sampan {
namespace {

Tensor activate(const Tensor& x, const Epilogue& epilogue) {
  using enum Epilogue::Activation;
  switch (epilogue.activation) {
    case kNone:
      return x;
    case kClip:
      return clip(x, epilogue.alpha, epilogue.beta);
    case kLeakyRelu:
      return leaky_relu(x, epilogue.alpha);
    case kHardsigmoid:
      return hardsigmoid(x, epilogue.alpha, epilogue.beta);
    case kHardswish:
      return hardswish(x);
    case kSigmoid:
      return sigmoid(x);
    case kSilu:
      return silu(x);
    case kTanh:
      return tanh(x);
    case kGelu:
      return gelu(x);
    case kGeluTanh:
      return gelu(x, true);
  }
  return x;
}

Tensor finish(const Tensor& sums, const Epilogue& epilogue, const Tensor& residual) {
  Tensor y = activate(epilogue.residual == Epilogue::Residual::kBefore ? sums + residual : sums, epilogue);
  if (epilogue.rescales()) y = y * epilogue.scale + epilogue.shift;
  return epilogue.residual == Epilogue::Residual::kAfter ? y + residual : y;
}

Tensor stand_in(const Shape& shape) { return make_tensor({shape, DType::kFloat32}, host_device()); }

const Op& op_of(const ConvolutionLayer& layer) { return layer.transposed ? kConvolutionTranspose : kConvolution; }

void check_gate(const Shape& image, const Tensor& gate) {
  check(!gate.defined() || may_equal(gate.shape(), {image[0], image[1], 1, 1}), "multiply", "x is ", image,
        " and y is ", gate.defined() ? gate.shape() : Shape(), "; y must have a value for each image and channel");
}

void check_addable(const Shape& x, const Shape& y) {
  check(may_equal(x, y), "add", "x is ", x, " and y is ", y, "; they must have the same shape");
}

Specs infer_chain(const Call& call) {
  const auto& layers = call.attrs<ConvolutionChain>().layers;
  Shape shape = call.input(ConvolutionChain::kX).shape();
  check_gate(shape, call.input(ConvolutionChain::kGate));
  for (int i = 0; const ConvolutionLayer& layer : layers) {
    shape = layer_shape(layer, shape, call.input(ConvolutionChain::weight_of(i++)).shape());
  }
  const Tensor& residual = call.input(ConvolutionChain::kResidual);
  if (residual.defined()) check_addable(shape, residual.shape());
  return {Spec{shape, DType::kFloat32}};
}

Tensors chain_body(const Call& call) {
  Tensor x = call.input(ConvolutionChain::kX);
  if (const Tensor& gate = call.input(ConvolutionChain::kGate); gate.defined()) x = x * gate;
  for (int i = 0; const ConvolutionLayer& layer : call.attrs<ConvolutionChain>().layers) {
    const Tensor& weight = call.input(ConvolutionChain::weight_of(i));
    const Tensor sums = apply(op_of(layer), {x, weight, call.input(ConvolutionChain::bias_of(i++))}, layer.convolution);
    x = finish(sums, layer.epilogue, call.input(ConvolutionChain::kResidual));
  }
  return {x};
}

Specs infer_linear(const Call& call) {
  Specs specs = infer({kLinear, call.inputs.first(3), {}});
  if (call.input(3).defined()) check_addable(specs[0].shape, call.input(3).shape());
  return specs;
}

Tensors linear_body(const Call& call) {
  return {finish(linear(call.input(0), call.input(1), call.input(2)), call.attrs<Epilogue>(), call.input(3))};
}

Shape enlarged(const Shape& x, MergedImages::Repeats repeats) {
  return {x[0], x[1], x[2] * repeats.height, x[3] * repeats.width};
}

Specs infer_merge(const Call& call) {
  const auto& merged = call.attrs<MergedImages>();
  Shape shape;
  for (int i = 0; const MergedImages::Repeats repeats : merged.parts) {
    const Shape part = enlarged(call.input(MergedImages::image_of(i)).shape(), repeats);
    check_gate(part, call.input(MergedImages::gate_of(i)));
    if (i++ == 0) {
      shape = part;
    } else if (merged.adds) {
      shape = broadcast_shapes("add", shape, part);
    } else {
      check(may_equal({shape[0], part[1], shape[2], shape[3]}, part), "concat", "the parts are ", shape, " and ", part,
            "; they may differ only on axis 1");
      shape[1] += part[1];
    }
  }
  return {Spec{shape, DType::kFloat32}};
}

Tensors merge_body(const Call& call) {
  const auto& merged = call.attrs<MergedImages>();
  Tensors parts;
  for (int i = 0; const MergedImages::Repeats repeats : merged.parts) {
    Tensor x = call.input(MergedImages::image_of(i));
    if (const Tensor& gate = call.input(MergedImages::gate_of(i++)); gate.defined()) x = x * gate;
    const Shape spread{x.size(0), x.size(1), x.size(2), repeats.height, x.size(3), repeats.width};
    parts.push_back(reshape(expand(unsqueeze(x, {3, 5}), spread), enlarged(x.shape(), repeats)));
  }
  if (!merged.adds) return {concat(parts, 1)};
  Tensor total = parts[0];
  for (int i = 1; i < parts.size(); ++i) total = total + parts[i];
  return {total};
}

}  // namespace

Shape layer_shape(const ConvolutionLayer& layer, const Shape& x, const Shape& weight) {
  const Tensors inputs{stand_in(x), stand_in(weight), Tensor()};
  return infer({op_of(layer), inputs, layer.convolution})[0].shape;
}

const Op kConvolutionChain{.name = "convolution_chain", .infer = infer_chain, .body = chain_body};
const Op kFusedLinear{.name = "fused_linear", .infer = infer_linear, .body = linear_body};
const Op kMergeImages{.name = "merge_images", .infer = infer_merge, .body = merge_body};

}  // namespace sampan
