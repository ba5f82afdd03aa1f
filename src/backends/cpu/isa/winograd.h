// Winograd's method for convolutions of stride 1 and one group.
//
// Each function returns false if the caller must compute the result directly: when the method does not apply or is
// estimated to lose, and when the result is not finite, as the transforms smear a NaN or an infinity over a tile.
#pragma once

#include "backends/cpu/isa/packed_filters.h"
#include "backends/cpu/isa/window.h"

namespace sampan::cpu::isa::winograd {

// A kernel of any size is cut into square pieces of 3 or 5 taps a side, whose products are summed at the points.
bool run(const Pass& pass);
bool weight_grad(const Window& window, const float* x, const float* dy, float* dweight);

}  // namespace sampan::cpu::isa::winograd
