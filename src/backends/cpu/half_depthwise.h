#pragma once

#include "backends/cpu/isa/window.h"
#include "sampan/tensor.h"

// Depthwise convolution is bound by memory, so half-precision images are widened a band of rows at a time, in the
// cache. Images are dense and channels-last. Weights and biases are float32.
namespace sampan::cpu {

// Whether every output row reads some input row, as the functions below need.
bool splits_into_bands(const Window& window);
void half_depthwise_forward(const Window& window, const Tensor& x, const float* weight, const float* bias,
                            const Tensor& y);
void half_depthwise_weight_grad(const Window& window, const Tensor& x, const Tensor& y, float* weight);

}  // namespace sampan::cpu
