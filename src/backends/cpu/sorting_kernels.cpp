#include "backends/cpu/kernels.h"

namespace sampan::cpu {

Kernels sorting_kernels() { return {}; }

}  // namespace sampan::cpu
