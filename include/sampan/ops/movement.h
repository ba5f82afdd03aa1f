#pragma once

#include "sampan/ops/view.h"
#include "sampan/tensor.h"

// These copy.
namespace sampan {

Tensor concat(const Tensors& parts, int64_t axis = 0);
Tensor stack(const Tensors& parts, int64_t axis = 0);
// One of the sizes may be -1.
Tensors split(const Tensor& x, const Shape& sizes, int64_t axis = 0);
// A size of -1 keeps x's.
Tensor expand(const Tensor& x, const Shape& shape);
Tensor tile(const Tensor& x, const Shape& repeats);
Tensor flip(const Tensor& x, const Ints& axes);
// x with `value` broadcast into the slice.
Tensor slice_update(const Tensor& x, const Tensor& value, const Ranges& ranges);
// A tensor of `shape` that holds `value` in the slice and `fill` elsewhere: the adjoint of `slice`.
Tensor embed(const Tensor& value, const Shape& shape, const Ranges& ranges, const Scalar& fill = 0);
// `before` and `after` have a size for each axis. A negative one crops.
Tensor pad(const Tensor& x, const Shape& before, const Shape& after, const Scalar& fill = 0);

}  // namespace sampan
