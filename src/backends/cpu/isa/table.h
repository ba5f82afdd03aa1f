#pragma once

#include <cstdint>

namespace sampan::cpu {

struct BlendKernels;
struct ConvolutionKernels;
struct EigenKernels;
struct FourierKernels;
struct ImageKernels;
struct LayerKernels;
struct LoopKernels;
struct MatrixKernels;
struct MovementKernels;
struct RandomKernels;
struct RecurrentKernels;

// All that the shared object of one instruction set offers. Its only exported symbol returns this.
struct IsaKernels {
  const LoopKernels* loops;
  const MatrixKernels* matrix;
  const ConvolutionKernels* convolution;
  const BlendKernels* blend;
  const EigenKernels* eigen;
  const FourierKernels* fourier;
  const ImageKernels* image;
  const LayerKernels* layers;
  const MovementKernels* movement;
  const RandomKernels* random;
  const RecurrentKernels* recurrent;
  // Keeps this core's float32 units full, from registers, and returns the number of operations that it did.
  int64_t (*multiply_adds)(int64_t steps);
};

namespace isa {
int64_t multiply_adds(int64_t steps);
}

}  // namespace sampan::cpu
