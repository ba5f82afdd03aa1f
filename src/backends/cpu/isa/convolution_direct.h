// Convolution as a matrix product of patches and weights.
#pragma once

#include "backends/cpu/isa/packed_filters.h"
#include "backends/cpu/isa/window.h"

namespace sampan::cpu::isa::direct {

// Reads patches where they lie, and copies only those that reach into the padding.
void run(const Pass& pass);
// Gathers the patches a block at a time.
void weight_grad(const Window& window, const float* x, const float* dy, float* dweight);

}  // namespace sampan::cpu::isa::direct
