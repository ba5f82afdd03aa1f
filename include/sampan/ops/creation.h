#pragma once

#include "sampan/tensor.h"

namespace sampan {

Tensor full(const Shape& shape, const Scalar& value, DType dtype);
inline Tensor zeros(const Shape& shape, DType dtype = DType::kFloat32) { return full(shape, 0, dtype); }
inline Tensor ones(const Shape& shape, DType dtype = DType::kFloat32) { return full(shape, 1, dtype); }
// On x's device.
Tensor full_like(const Tensor& x, const Scalar& value);
inline Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }
inline Tensor ones_like(const Tensor& x) { return full_like(x, 1); }
// 0, 1, ..., count - 1.
Tensor iota(Size count, DType dtype = DType::kInt64);

// Sizes to and from a 1-D int64 tensor. Under capture they may be, and become, symbols.
Tensor from_sizes(const Shape& sizes);
Shape to_sizes(const Tensor& x);

}  // namespace sampan
