#pragma once

#include "sampan/tensor.h"

// NaN counts as the largest value. Equal elements keep their order. Indices are int64.
namespace sampan {

Tensor argsort(const Tensor& x, int64_t axis = -1, bool descending = false);
Tensor sort(const Tensor& x, int64_t axis = -1, bool descending = false);
// The values, best first, and their indices.
Tensors topk(const Tensor& x, Size k, int64_t axis = -1, bool largest = true);
// Both give the first NaN if there is one, as in NumPy.
Tensor argmax(const Tensor& x, int64_t axis, bool keepdim = false);
Tensor argmin(const Tensor& x, int64_t axis, bool keepdim = false);
// Where each value would go in `sorted`, which is 1-D or has the values' leading axes.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right = false);

// The distinct slices along the axis, sorted; where each first occurs; which of them each slice is; and their counts.
// No NaN equals another.
Tensors unique(const Tensor& x, int64_t axis);

}  // namespace sampan
