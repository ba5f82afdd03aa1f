#pragma once

#include "sampan/ops/view.h"
#include "sampan/tensor.h"

// x[...] by NumPy's rules, but for one that is Paddle's: integers are applied before index tensors, so that
// x[0, :, index] is x[0][:, index].
namespace sampan {

// One of the items between the brackets.
struct Subscript {
  enum class Kind { kInteger, kSlice, kNewAxis, kEllipsis, kTensor };
  Kind kind = Kind::kSlice;
  // An integer is `start`.
  Size start = 0;
  Size stop = Range::kEnd;
  int64_t step = 1;
  // Integers or a mask.
  Tensor tensor{};
};
using Subscripts = SmallVector<Subscript>;

// A view, unless an item is a tensor.
Tensor get_item(const Tensor& x, const Subscripts& items);
// Writes in place. With `accumulate` it adds, once for each time that an element is named.
void set_item(const Tensor& x, const Subscripts& items, const Operand& value, bool accumulate = false);

}  // namespace sampan
