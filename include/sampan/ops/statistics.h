#pragma once

#include "sampan/tensor.h"

// Order statistics, running extremes and counts.
namespace sampan {

// Where the elements of these ranks lie on x's last axis: `argsort(x)` at `ranks`, which has x's other sizes.
Tensor ranked_indices(const Tensor& x, const Tensor& ranks);

// The extreme so far and its int64 index. The last of equal elements wins, and so does a NaN.
Tensors cummax(const Tensor& x, int64_t axis);
Tensors cummin(const Tensor& x, int64_t axis);
// log(cumsum(exp(x))), without overflow.
Tensor logcumsumexp(const Tensor& x, int64_t axis);

// How often each of 0, 1, ... is in the vector x, or the sum of its weights if those are defined.
Tensor bincount(const Tensor& x, const Tensor& weights = {}, Size least_length = 0);
// The same for equal bins between two 0-d bounds, with low < high. The last bin is closed, and other values are left
// out.
Tensor histogram(const Tensor& x, int64_t bins, const Tensor& low, const Tensor& high, const Tensor& weights = {});

}  // namespace sampan
