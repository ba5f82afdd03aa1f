// What the forward and backward loops of a recurrent layer share.
#pragma once

#include "backends/cpu/isa/gemm_tile.h"
#include "backends/cpu/isa/recurrent_table.h"

namespace sampan::cpu::isa {

/// The product of one step, whose `b.data` came from pack_panels. Large ones are shared with the thread pool.
void multiply_step(const Block& product, int64_t time);

void step_back(const RecurrentGradRun& run);

}  // namespace sampan::cpu::isa
