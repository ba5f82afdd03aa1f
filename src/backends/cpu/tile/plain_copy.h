#pragma once

#include "backends/cpu/tile/evaluator.h"

namespace sampan::cpu {

// Copies the walk's first stream to its second with no tile between, if their strides suit that, and says whether it
// did.
bool copy_directly(const Walk& walk);

}  // namespace sampan::cpu
