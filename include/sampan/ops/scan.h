#pragma once

#include "sampan/tensor.h"

// The results have x's dtype, except that booleans are counted in int64.
namespace sampan {

Tensor cumsum(const Tensor& x, int64_t axis, bool reverse = false);
Tensor cumprod(const Tensor& x, int64_t axis, bool reverse = false);

}  // namespace sampan
