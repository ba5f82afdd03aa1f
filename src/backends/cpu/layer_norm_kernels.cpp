#include "backends/cpu/kernels.h"

namespace sampan::cpu {

Kernels layer_norm_kernels() { return {}; }

}  // namespace sampan::cpu
