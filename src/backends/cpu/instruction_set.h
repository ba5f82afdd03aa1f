#pragma once

#include <string_view>

#include "backends/cpu/isa/table.h"

namespace sampan::cpu {

// The hot loops for the widest instruction set that this CPU has, or for the one that SAMPAN_CPU_ISA names.
const IsaKernels& isa_kernels();
std::string_view isa_name();

}  // namespace sampan::cpu
