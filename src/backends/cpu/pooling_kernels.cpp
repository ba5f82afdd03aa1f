#include "backends/cpu/kernels.h"

namespace sampan::cpu {

Kernels pooling_kernels() { return {}; }

}  // namespace sampan::cpu
