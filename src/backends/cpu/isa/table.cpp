#include "backends/cpu/isa/table.h"

#include "backends/cpu/isa/blend.h"
#include "backends/cpu/isa/convolution_table.h"
#include "backends/cpu/isa/eigen_table.h"
#include "backends/cpu/isa/fourier_table.h"
#include "backends/cpu/isa/image.h"
#include "backends/cpu/isa/layer_table.h"
#include "backends/cpu/isa/loop_table.h"
#include "backends/cpu/isa/matrix_table.h"
#include "backends/cpu/isa/movement_table.h"
#include "backends/cpu/isa/random_table.h"
#include "backends/cpu/isa/recurrent_table.h"

extern "C" [[gnu::visibility("default")]] const sampan::cpu::IsaKernels* sampan_cpu_kernels() {
  namespace isa = sampan::cpu::isa;
  static const sampan::cpu::IsaKernels kernels{
      .loops = &isa::kLoopKernels,
      .matrix = &isa::kMatrixKernels,
      .convolution = &isa::kConvolutionKernels,
      .blend = &isa::kBlendKernels,
      .eigen = &isa::kEigenKernels,
      .fourier = &isa::kFourierKernels,
      .image = &isa::kImageKernels,
      .layers = &isa::kLayerKernels,
      .movement = &isa::kMovementKernels,
      .random = &isa::kRandomKernels,
      .recurrent = &isa::kRecurrentKernels,
      .multiply_adds = isa::multiply_adds,
  };
  return &kernels;
}
