#include "backends/cpu/kernels.h"

namespace sampan::cpu {

Kernels random_kernels() { return {}; }

}  // namespace sampan::cpu
