#include "backends/cpu/kernels.h"

namespace sampan::cpu {

Kernels softmax_kernels() { return {}; }

}  // namespace sampan::cpu
