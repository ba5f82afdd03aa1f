// Float32 layers whose weights are packed once, for compiled graphs.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "backends/cpu/isa/matrix_table.h"
#include "backends/cpu/isa/window.h"
#include "ops/epilogue.h"

namespace sampan::cpu {

// What is known of a layer before any image is. All its sizes are positive.
struct LayerSpec {
  // Only the channels, groups, kernels, strides and dilations are set.
  Window window;
  // Then input position `i` adds, at tap `t`, to the output position `i * stride - pad + t * dilation`, and the weights
  // are [in_channels, out_channels / groups, height.kernel, width.kernel].
  bool transposed = false;
  // Of a transposed layer: the result is neither cropped nor extended along the width.
  bool unpadded_width = false;
  Epilogue epilogue;
  // Neither outlives the layer's constructor.
  const float* weight = nullptr;
  const float* bias = nullptr;

  bool is_pointwise() const {
    return !transposed && window.height.kernel == 1 && window.width.kernel == 1 && !is_depthwise();
  }
  bool is_depthwise() const {
    return !transposed && window.groups > 1 && window.groups == window.in_channels &&
           window.groups == window.out_channels;
  }
};

// NOTE [Bands]. Some rows of one image are a call like any other, with a batch of 1, fewer rows of x and y, and the
// `height.pad` that lines them up, which may be negative. So a layer needs no more code to take part in a chain.
struct LayerCall {
  // `input` always describes x, and `output` y. No size is zero, but for `height.input` in a band of padding.
  Window window;
  const float* x = nullptr;
  // Zero for a channels-last x. Otherwise x is [batch, channels, height, width], with its planes this far apart.
  int64_t plane_stride = 0;
  // [batch, in_channels] or null. Only a layer that is `is_pointwise` gets one.
  const float* gate = nullptr;
  // Laid out as y, if the epilogue has one.
  const float* residual = nullptr;
  float* y = nullptr;
};

class PreparedLayer {
 public:
  virtual ~PreparedLayer() = default;
  // On the thread pool. Inside a task `thread_count()` is 1, and it all runs on the calling thread.
  virtual void run(const LayerCall& call) const = 0;
  // Whether a call may have a `plane_stride`, which spares a model's input its reordering.
  virtual bool reads_planes() const { return false; }
};

struct ChainLink {
  const PreparedLayer* layer = nullptr;
  LayerCall call;
  bool transposed = false;
};

struct LayerKernels {
  std::unique_ptr<PreparedLayer> (*prepare)(const LayerSpec& spec);
  // A pointwise layer whose weight is [in_channels, out_channels].
  std::unique_ptr<PreparedLayer> (*prepare_linear)(const LayerSpec& spec, MatrixView weight);
  // Each layer reads the result of the one before, so only the first comes with an x and only the last with a y.
  void (*run_chain)(std::span<ChainLink> links);
};

namespace isa {
extern const LayerKernels kLayerKernels;
}

}  // namespace sampan::cpu
