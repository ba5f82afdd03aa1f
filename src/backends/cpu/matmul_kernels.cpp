#include "backends/cpu/kernels.h"

namespace sampan::cpu {

Kernels matmul_kernels() { return {}; }

}  // namespace sampan::cpu
