#pragma once

#include "backends/cpu/isa/eigen_table.h"

namespace sampan::cpu::isa {

// For float and double.
template <class T>
void substitute(const TriangleView<T>& a, int64_t order, T* b, int64_t width, int64_t stride);

}  // namespace sampan::cpu::isa
