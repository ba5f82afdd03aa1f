#pragma once

#include <vector>

#include "graph/op.h"
#include "ops/convolution.h"
#include "ops/epilogue.h"

// Named compositions that only the compiler makes, on float32. Their weights and biases are constants, which a device
// packs in `prepare`. A gate is [batch, channels, 1, 1], and a residual has exactly the shape of the result.
namespace sampan {

// Two-dimensional, on [batch, channels, height, width].
struct ConvolutionLayer {
  Convolution convolution;
  bool transposed = false;
  Epilogue epilogue;
};

// Each layer reads the result of the one before, which a kernel can keep in its cache. Only the last has a residual.
struct ConvolutionChain {
  // The inputs. The gate multiplies x, and it and the residual may be absent. Each layer has a weight and a bias.
  static constexpr int kX = 0, kGate = 1, kResidual = 2;
  static constexpr int weight_of(int layer) { return 3 + 2 * layer; }
  static constexpr int bias_of(int layer) { return 4 + 2 * layer; }

  std::vector<ConvolutionLayer> layers;

  void map_sizes(SizeMap map) {
    for (ConvolutionLayer& layer : layers) map(layer.convolution);
  }
};
extern const Op kConvolutionChain;
// The shape of one layer's result.
Shape layer_shape(const ConvolutionLayer& layer, const Shape& x, const Shape& weight);

// fused_linear(x, weight, bias, residual or none), with an Epilogue as its attributes. The weight is [inputs, outputs].
extern const Op kFusedLinear;

// The joints of a feature pyramid. Each part is an image times a gate or none, with every pixel repeated.
struct MergedImages {
  struct Repeats {
    int64_t height = 1;
    int64_t width = 1;
  };
  static constexpr int image_of(int part) { return 2 * part; }
  static constexpr int gate_of(int part) { return 2 * part + 1; }

  std::vector<Repeats> parts;
  // Or else the parts are concatenated along the channels. Added parts may broadcast, which a kernel need not accept.
  bool adds = false;
};
extern const Op kMergeImages;

}  // namespace sampan
