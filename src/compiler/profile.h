#pragma once

#include <vector>

#include "compiler/executable.h"
#include "sampan/inference.h"

namespace sampan::compiler {

// Runs it, and appends the time of each step.
Tensors run_timed(const Executable& executable, std::span<const Tensor> inputs, std::vector<StepTime>& steps);

}  // namespace sampan::compiler
