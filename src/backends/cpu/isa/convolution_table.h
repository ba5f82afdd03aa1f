#pragma once

#include "backends/cpu/isa/window.h"

namespace sampan::cpu {

// Dense and grouped float32 convolution. All sizes are positive, results are overwritten, and `bias` may be null.
struct ConvolutionKernels {
  void (*forward)(const Window& window, const float* x, const float* weight, const float* bias, float* y);
  // Also transposed convolution, whose bias has `in_channels` values.
  void (*input_grad)(const Window& window, const float* dy, const float* weight, const float* bias, float* dx);
  void (*weight_grad)(const Window& window, const float* x, const float* dy, float* dweight);
};

namespace isa {
extern const ConvolutionKernels kConvolutionKernels;
}

}  // namespace sampan::cpu
