#include "backends/cpu/kernels.h"

namespace sampan::cpu {

Kernels convolution_kernels() { return {}; }

}  // namespace sampan::cpu
