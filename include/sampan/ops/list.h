#pragma once

#include "sampan/tensor.h"

// NOTE [Lists]
// A list of tensors is a handle whose spec has `is_list`. Its shape is its length followed by the shape of its
// elements, which have one dtype and rank; along an axis where they differ its size means nothing. Only these ops and
// control flow take one. A list never changes: each op gives a new one, which shares elements with the old. Writing at
// the end takes constant time, reading logarithmic time, and any other change as long as the elements after it are
// many. A negative index counts from the end.
namespace sampan {

// Its first element may have another spec.
Tensor empty_list(const Spec& element);
Tensor list_read(const Tensor& list, Size index);
// Stores a copy of x. The index may be the length.
Tensor list_write(const Tensor& list, Size index, const Tensor& x);
inline Tensor list_append(const Tensor& list, const Tensor& x) { return list_write(list, list.size(0), x); }
Tensor list_erase(const Tensor& list, Size index);
// The bounds are clamped, as in Python.
Tensor list_slice(const Tensor& list, Size start, Size stop);

Tensor list_concat(const Tensor& list, int64_t axis);
Tensor list_stack(const Tensor& list, int64_t axis);
// The size of each element along the axis, as int64.
Tensor list_sizes(const Tensor& list, int64_t axis);

}  // namespace sampan
