#include "backends/cpu/isa/matrix_table.h"

#include "backends/cpu/isa/gemm.h"

namespace sampan::cpu::isa {

const MatrixKernels kMatrixKernels{
    .gemm = gemm,
    .gemm_serial = gemm_serial,
};

}  // namespace sampan::cpu::isa
