// float64 convolution, as products of patches and filters, and the helpers that it shares with float32.
#pragma once

#include "backends/cpu/isa/window.h"

namespace sampan::cpu {

inline int64_t input_pixels(const Window& window) { return window.batch * window.height.input * window.width.input; }
inline int64_t output_pixels(const Window& window) { return window.batch * window.height.output * window.width.output; }

template <class T>
void fill_pixels(int64_t pixels, int64_t channels, const T* bias, T* to) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel, to += channels) {
    for (int64_t channel = 0; channel < channels; ++channel) to[channel] = bias != nullptr ? bias[channel] : T(0);
  }
}

// The position that an output's tap reads, or -1 in the padding.
inline int64_t tap_position(const WindowAxis& axis, int64_t output, int64_t tap) {
  const int64_t position = output * axis.stride - axis.pad + tap * axis.dilation;
  return position >= 0 && position < axis.input ? position : -1;
}

// As in ConvolutionKernels.
namespace float64 {
void forward(const Window& window, const double* x, const double* weight, const double* bias, double* y);
void input_grad(const Window& window, const double* y, const double* weight, const double* bias, double* x);
void weight_grad(const Window& window, const double* x, const double* y, double* weight);
}  // namespace float64

}  // namespace sampan::cpu
