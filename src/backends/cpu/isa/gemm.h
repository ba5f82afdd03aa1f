// Float32 matrix products of any size and strides.
#pragma once

#include "backends/cpu/isa/matrix_table.h"

namespace sampan::cpu::isa {

/// On the thread pool.
void gemm(const Gemm& problem);

/// On the calling thread.
void gemm_serial(const Gemm& problem);

}  // namespace sampan::cpu::isa
