#include "backends/cpu/kernels.h"

namespace sampan::cpu {

Kernels batch_norm_kernels() { return {}; }

}  // namespace sampan::cpu
