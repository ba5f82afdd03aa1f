#include "backends/cpu/isa/convolution_direct.h"
#include "backends/cpu/isa/convolution_table.h"
#include "backends/cpu/isa/layers.h"
#include "backends/cpu/isa/winograd.h"
#include "core/training.h"

namespace sampan::cpu::isa {
namespace {

void forward(const Window& window, const float* x, const float* weight, const float* bias, float* y) {
  prepare_dense({.window = window, .weight = weight, .bias = bias})->run({.window = window, .x = x, .y = y});
}

void input_grad(const Window& window, const float* dy, const float* weight, const float* bias, float* dx) {
  Window back = window;
  std::swap(back.in_channels, back.out_channels);
  std::swap(back.height.input, back.height.output);
  std::swap(back.width.input, back.width.output);
  prepare_dense({.window = back, .transposed = true, .weight = weight, .bias = bias})
      ->run({.window = back, .x = dy, .y = dx});
}

void weight_grad(const Window& window, const float* x, const float* dy, float* dweight) {
  if (winograd::weight_grad(window, x, dy, dweight)) return;
  direct::weight_grad(window, x, dy, dweight);
}

}  // namespace

const ConvolutionKernels kConvolutionKernels{
    .forward = forward, .input_grad = input_grad, .weight_grad = for_training(weight_grad)};

}  // namespace sampan::cpu::isa
