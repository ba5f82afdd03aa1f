#pragma once

#include "sampan/tensor.h"

// x is [batch, channels, ...] with one to three spatial axes.
namespace sampan {

// Each list has a size for each spatial axis, or one for all.
struct PoolOptions {
  Shape kernel;
  // The kernel, if empty.
  Shape stride;
  // Zero, if empty.
  Shape pad_before;
  Shape pad_after;
  // Pads as much as ceil(input / stride) outputs need, instead.
  bool same_padding = false;
  bool ceil_mode = false;
  // Leaves padding out of an average's divisor.
  bool exclusive = true;
  // `kernel` is the size of the output, and the windows share out the input.
  bool adaptive = false;
};

// `indices` are int32 positions in the flattened spatial axes of x. A window of padding alone gives -inf and -1.
struct MaxPooled {
  Tensor values;
  Tensor indices;
};

MaxPooled max_pool(const Tensor& x, const PoolOptions& options);
Tensor avg_pool(const Tensor& x, const PoolOptions& options);

inline MaxPooled adaptive_max_pool(const Tensor& x, const Shape& size) {
  return max_pool(x, {.kernel = size, .adaptive = true});
}
inline Tensor adaptive_avg_pool(const Tensor& x, const Shape& size) {
  return avg_pool(x, {.kernel = size, .adaptive = true});
}

}  // namespace sampan
