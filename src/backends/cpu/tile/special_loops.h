#pragma once

#include "backends/cpu/isa/loop_table.h"
#include "graph/op.h"

namespace sampan::cpu {

// The loop of one of the ops of ops/special.h, or null.
Loop special_loop(const Op* op, DType lane);

}  // namespace sampan::cpu
