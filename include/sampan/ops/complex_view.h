#pragma once

#include "sampan/tensor.h"

// Views between complex numbers and pairs of real ones on a last axis. `as_complex` copies pairs that lie apart.
namespace sampan {

Tensor as_real(const Tensor& x);
Tensor as_complex(const Tensor& x);

}  // namespace sampan
