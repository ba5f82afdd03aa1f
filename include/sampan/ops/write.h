#pragma once

#include "sampan/tensor.h"

// In-place writes. Every view of the same memory sees them.
namespace sampan {

// x[...] = value, which is broadcast and cast. Gradients flow to `value`, also through x's base and its other views.
void assign(const Tensor& x, const Operand& value);
// The same outside autograd, as `set_value` and running statistics need. A backward pass still to come reads the new
// values.
void overwrite(const Tensor& x, const Operand& value);
// Makes the handle x stand for `value`: its memory, shape, dtype and history. Other views keep the old memory.
// If `value` has no history, x keeps its `stop_gradient`, and as a leaf its gradient and hooks.
void rebind(const Tensor& x, const Tensor& value);

// An in-place op is `finish_in_place(x, op(begin_in_place(x, others), ...))`. The first clones x if a derivative may
// need its old values.
Tensor begin_in_place(const Tensor& x, const Tensors& others);
void finish_in_place(const Tensor& x, const Tensor& result);

}  // namespace sampan
