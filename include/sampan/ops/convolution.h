#pragma once

#include "sampan/tensor.h"

// x is [batch, channels, ...] with one to three spatial axes. `bias` has a value for each output channel, or is
// undefined.
namespace sampan {

// Each list has one value for all spatial axes, or one for each.
struct ConvolutionOptions {
  Ints stride{1};
  // May also list the padding before and after each axis in turn.
  Ints padding{0};
  Ints dilation{1};
  int64_t groups = 1;
  // Paddle's "SAME": pads x so that a convolution gives ceil(size / stride), and overrides `padding` and `dilation`.
  bool same_padding = false;
  // x and the result are [batch, ..., channels].
  bool channels_last = false;
};

// `weight` is [output channels, x's channels / groups, ...].
Tensor convolution(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                   const ConvolutionOptions& options = {});

// `weight` is [x's channels, output channels / groups, ...]. Several result sizes convolve to x's: the smallest is
// taken unless `output_padding` adds to it, or `output_size` names another.
Tensor convolution_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                             const ConvolutionOptions& options = {}, const Ints& output_padding = {},
                             const Shape& output_size = {});

}  // namespace sampan
