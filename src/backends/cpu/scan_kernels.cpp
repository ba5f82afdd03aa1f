#include "backends/cpu/kernels.h"

namespace sampan::cpu {

Kernels scan_kernels() { return {}; }

}  // namespace sampan::cpu
