#pragma once

#include "sampan/tensor.h"

// No axes means all of them.
namespace sampan {

// Booleans and integers are summed and multiplied in int64.
Tensor sum(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
Tensor prod(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
Tensor mean(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
// Tied elements share the gradient.
Tensor max(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
Tensor min(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
Tensor all(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
Tensor any(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
Tensor logsumexp(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
// Undoes broadcasting from `shape`.
Tensor sum_to(const Tensor& x, const Shape& shape);

}  // namespace sampan
