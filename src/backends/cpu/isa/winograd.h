// Winograd's method for 3x3 convolutions of stride 1, dilation 1 and one group.
//
// Its transforms would smear a NaN or an infinity over a tile, so each function returns whether its result is finite;
// if not, the caller must compute it directly.
#pragma once

#include "backends/cpu/isa/window.h"

namespace sampan::cpu::isa::winograd {

// Whether the method applies to the window, and is estimated to beat the direct one.
bool pays_off(const Window& window);

bool forward(const Window& window, const float* x, const float* weight, const float* bias, float* y);
bool input_grad(const Window& window, const float* dy, const float* weight, const float* bias, float* dx);
bool weight_grad(const Window& window, const float* x, const float* dy, float* dweight);

}  // namespace sampan::cpu::isa::winograd
