#include "backends/cpu/isa/convolution_direct.h"
#include "backends/cpu/isa/convolution_table.h"
#include "backends/cpu/isa/winograd.h"
#include "core/training.h"

namespace sampan::cpu::isa {
namespace {

void forward(const Window& window, const float* x, const float* weight, const float* bias, float* y) {
  if (winograd::pays_off(window) && winograd::forward(window, x, weight, bias, y)) return;
  direct::forward(window, x, weight, bias, y);
}

void input_grad(const Window& window, const float* dy, const float* weight, const float* bias, float* dx) {
  if (winograd::pays_off(window) && winograd::input_grad(window, dy, weight, bias, dx)) return;
  direct::input_grad(window, dy, weight, bias, dx);
}

void weight_grad(const Window& window, const float* x, const float* dy, float* dweight) {
  if (winograd::pays_off(window) && winograd::weight_grad(window, x, dy, dweight)) return;
  direct::weight_grad(window, x, dy, dweight);
}

}  // namespace

const ConvolutionKernels kConvolutionKernels{
    .forward = forward, .input_grad = input_grad, .weight_grad = for_training(weight_grad)};

}  // namespace sampan::cpu::isa
