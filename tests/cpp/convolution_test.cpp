#include "sampan/ops/convolution.h"

#include <random>
#include <vector>

#include "sampan/autograd.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/reduction.h"
#include "testing.h"

namespace sampan {
namespace {

Tensor random_tensor(std::mt19937& engine, const Shape& shape) {
  std::vector<float> values(static_cast<size_t>(element_count(shape).value()));
  std::uniform_real_distribution<float> distribution(-1, 1);
  for (float& value : values) value = distribution(engine);
  return from_vector(values, shape);
}

// The result, and the gradients of its squared sum.
Tensors results_in(DType dtype, const Tensor& x, const Tensor& weight, const ConvolutionOptions& options) {
  const Tensors inputs{cast(x, dtype).detach(), cast(weight, dtype).detach()};
  for (const Tensor& input : inputs) input.set_stop_gradient(false);
  const Tensor y = convolution(inputs[0], inputs[1], {}, options);
  Tensors results = grad({sum(square(y))}, inputs);
  results.push_back(y);
  return results;
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  return to_vector<double>(max(abs(cast(actual, DType::kFloat64) - expected)) / (max(abs(expected)) + 1e-30))[0];
}

// The vector kernels read and write whole vectors near the ends of odd-sized tensors, which the sanitizers watch here.
TEST(Convolution, VectorKernelsMatchPlainLoops) {
  std::mt19937 engine(0);
  const auto draw = [&](int64_t low, int64_t high) { return low + static_cast<int64_t>(engine() % (high - low + 1)); };
  for (int trial = 0; trial < 40; ++trial) {
    const bool winograd = trial % 4 == 0;
    ConvolutionOptions options{.padding = {draw(0, 2), draw(0, 2), draw(0, 2), draw(0, 2)}};
    Shape kernel{3, 3};
    if (!winograd) {
      options.stride = {draw(1, 3), draw(1, 3)};
      options.dilation = {draw(1, 2), draw(1, 2)};
      options.groups = draw(1, 2);
      kernel = {draw(1, 4), draw(1, 4)};
    }
    const int64_t inputs = winograd ? draw(25, 35) : draw(1, 19);
    const int64_t outputs = winograd ? draw(25, 35) : draw(1, 19);
    const Tensor x = random_tensor(engine, {draw(1, 2), inputs * options.groups, draw(7, 12), draw(7, 12)});
    const Tensor weight = random_tensor(engine, {outputs * options.groups, inputs, kernel[0], kernel[1]});
    const Tensors actual = results_in(DType::kFloat32, x, weight, options);
    const Tensors expected = results_in(DType::kFloat64, x, weight, options);
    for (int i = 0; i < actual.size(); ++i) EXPECT_LT(relative_error(actual[i], expected[i]), 1e-5) << trial;
  }
}

}  // namespace
}  // namespace sampan
