#include "backends/cpu/kernels.h"

namespace sampan::cpu {

Kernels indexing_kernels() { return {}; }

}  // namespace sampan::cpu
