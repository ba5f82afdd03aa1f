#include "backends/cpu/kernels.h"

namespace sampan::cpu {

Kernels attention_kernels() { return {}; }

}  // namespace sampan::cpu
