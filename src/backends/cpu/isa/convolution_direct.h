// Convolution as a matrix product of patches and weights, with the patches gathered a block at a time.
#pragma once

#include "backends/cpu/isa/window.h"

namespace sampan::cpu::isa::direct {

void forward(const Window& window, const float* x, const float* weight, const float* bias, float* y);
void input_grad(const Window& window, const float* dy, const float* weight, const float* bias, float* dx);
void weight_grad(const Window& window, const float* x, const float* dy, float* dweight);

}  // namespace sampan::cpu::isa::direct
