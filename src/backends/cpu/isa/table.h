#pragma once

namespace sampan::cpu {

struct ConvolutionKernels;
struct ImageKernels;
struct LayerKernels;
struct LoopKernels;
struct MatrixKernels;
struct RandomKernels;

// All that the shared object of one instruction set offers. Its only exported symbol returns this.
struct IsaKernels {
  const LoopKernels* loops;
  const MatrixKernels* matrix;
  const ConvolutionKernels* convolution;
  const ImageKernels* image;
  const LayerKernels* layers;
  const RandomKernels* random;
};

}  // namespace sampan::cpu
