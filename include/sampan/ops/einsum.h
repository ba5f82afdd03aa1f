#pragma once

#include <string_view>

#include "sampan/tensor.h"

namespace sampan {

// Sums of products in NumPy's notation, such as "...ij,...jk->...ik". Axes of size 1 broadcast.
Tensor einsum(std::string_view equation, const Tensors& operands);

}  // namespace sampan
