#pragma once

#include <optional>

#include "sampan/tensor.h"

// Reading and writing at positions that tensors name. These return new tensors. Indices may have any integer dtype;
// a negative one counts from the end, and each is checked. `op` is the name that errors give.
namespace sampan {

// How a value meets the element it lands on. Of values assigned to one element, the last stays.
// Only `put_along_axis` takes the last three.
enum class Combine { kAssign, kAdd, kMultiply, kMax, kMin };

// The index's axes, however many, take the place of `axis`.
Tensor index_select(const Tensor& x, const Tensor& index, int64_t axis = 0, const char* op = "index_select");
// In this and the other writes, `value` is cast to x's dtype and broadcast to the shape that the read would give.
Tensor index_update(const Tensor& x, const Tensor& index, const Tensor& value, int64_t axis, Combine combine,
                    const char* op = "index_update");
inline Tensor index_add(const Tensor& x, const Tensor& index, const Tensor& value, int64_t axis = 0) {
  return index_update(x, index, value, axis, Combine::kAdd, "index_add");
}

// The index's last axis holds coordinates on x's first axes.
Tensor gather_nd(const Tensor& x, const Tensor& index, const char* op = "gather_nd");
Tensor scatter_nd(const Tensor& x, const Tensor& index, const Tensor& value, Combine combine,
                  const char* op = "scatter_nd");

// The index has x's rank. On the other axes the two broadcast, as in NumPy; when writing, only the index does.
Tensor take_along_axis(const Tensor& x, const Tensor& index, int64_t axis, const char* op = "take_along_axis");
Tensor put_along_axis(const Tensor& x, const Tensor& index, const Tensor& value, int64_t axis,
                      Combine combine = Combine::kAssign, const char* op = "put_along_axis");

// int64 [count, rank], in row-major order.
Tensor nonzero(const Tensor& x);
// x and the mask broadcast.
Tensor masked_select(const Tensor& x, const Tensor& mask);
// The result has x's dtype.
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value);

// Rows of `weight`. The padding row reads as zeros and gets no gradient. These two refuse negative ids.
Tensor embedding(const Tensor& ids, const Tensor& weight, std::optional<int64_t> padding_index = std::nullopt);
Tensor one_hot(const Tensor& ids, Size classes, DType dtype = DType::kFloat32);

}  // namespace sampan
