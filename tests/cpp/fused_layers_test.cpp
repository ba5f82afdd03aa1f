// Prepared kernels against the bodies of their ops.
#include "ops/fused_layers.h"

#include <array>
#include <limits>
#include <random>
#include <vector>

#include "core/device.h"
#include "core/tensor_state.h"
#include "graph/apply.h"
#include "ops/pooling.h"
#include "ops/resample.h"
#include "sampan/ops/elementwise.h"
#include "testing.h"

namespace sampan {
namespace {

class Draws {
 public:
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(engine_() % (high - low + 1)); }
  bool chance() { return between(0, 1) == 1; }

  Tensor tensor(const Shape& shape, float bound = 1, bool with_nan = false) {
    std::vector<float> values(static_cast<size_t>(element_count(shape).value()));
    std::uniform_real_distribution<float> distribution(-bound, bound);
    for (float& value : values) value = distribution(engine_);
    if (with_nan) values[between(0, std::ssize(values) - 1)] = std::numeric_limits<float>::quiet_NaN();
    return from_vector(values, shape);
  }

  Epilogue epilogue(bool with_residual) {
    Epilogue drawn{.activation = static_cast<Epilogue::Activation>(between(0, 9)),
                   .residual = static_cast<Epilogue::Residual>(with_residual ? between(1, 2) : 0),
                   .alpha = 0.2f,
                   .beta = 0.7f};
    if (chance()) {
      drawn.scale = chance() ? 1.5f : -0.75f;
      drawn.shift = 0.25f;
    }
    return drawn;
  }

 private:
  std::mt19937 engine_{0};
};

// The largest difference from the body's result, which is infinite if their NaNs differ.
double error_of(const Call& call) {
  const std::unique_ptr<PreparedKernel> kernel = host_device().prepare(call);
  if (kernel == nullptr && !host_device().supports(call)) return std::numeric_limits<double>::infinity();
  const Tensors outputs{make_tensor(infer(call)[0], host_device())};
  kernel != nullptr ? kernel->run(call, outputs) : host_device().run(call, outputs);
  const auto actual = to_vector<float>(outputs[0]), expected = to_vector<float>(call.op.body(call)[0]);
  double error = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::isnan(actual[i]) != std::isnan(expected[i])) return std::numeric_limits<double>::infinity();
    error = std::fmax(error, std::abs(actual[i] - expected[i]));
  }
  return error;
}

struct LayerPlan {
  int64_t outputs;
  Ints kernel{1, 1};
  Ints stride{1, 1};
  Ints dilation{1, 1};
  int64_t groups = 1;
  bool transposed = false;
  // Otherwise each side gets a padding of its own.
  bool centred = true;
};

// Draws the data, the epilogues, the residual and a NaN.
double chain_error(Draws& draws, Shape shape, const std::vector<LayerPlan>& plans, bool gated = false) {
  Tensors inputs{draws.tensor(shape, 2, draws.between(0, 3) == 0),
                 gated ? draws.tensor({shape[0], shape[1], 1, 1}) : Tensor(), Tensor()};
  const bool with_residual = draws.chance();
  ConvolutionChain chain;
  for (const LayerPlan& plan : plans) {
    Convolution c{.stride = plan.stride, .dilation = plan.dilation, .groups = plan.groups};
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t half = plan.kernel[axis] / 2 * plan.dilation[axis];
      c.before.push_back(plan.centred ? half : draws.between(0, half + 2));
      c.after.push_back(plan.centred ? half : draws.between(0, half + 2));
      if (plan.transposed) c.output_padding.push_back(draws.between(0, plan.stride[axis] - 1));
    }
    const int64_t sources = shape[1].value() / plan.groups;
    const Shape weight = plan.transposed ? Shape{shape[1], plan.outputs / plan.groups, plan.kernel[0], plan.kernel[1]}
                                         : Shape{plan.outputs, sources, plan.kernel[0], plan.kernel[1]};
    const auto terms = static_cast<float>(sources * plan.kernel[0] * plan.kernel[1]);
    inputs.push_back(draws.tensor(weight, 2 / std::sqrt(terms)));
    inputs.push_back(draws.tensor({plan.outputs}));
    chain.layers.push_back({c, plan.transposed, draws.epilogue(with_residual && &plan == &plans.back())});
    shape = layer_shape(chain.layers.back(), shape, weight);
  }
  if (with_residual) inputs[ConvolutionChain::kResidual] = draws.tensor(shape);
  return error_of({kConvolutionChain, inputs, chain});
}

constexpr double kTolerance = 1e-4;

// The channels reach every fold, and the sizes both ways of mapping filters to Winograd's points.
TEST(FusedLayers, Winograd) {
  Draws draws;
  for (int trial = 0; trial < 36; ++trial) {
    const int64_t side = trial % 3 == 0 ? draws.between(4, 9) : 3, dilation = trial % 4 == 0 ? draws.between(2, 3) : 1;
    const int64_t size = side == 3 && trial % 2 == 0 ? 46 : 15;
    const int64_t channels = trial % 7 == 1 ? draws.between(130, 170) : draws.between(17, 49);
    const Shape x{draws.between(1, 2), channels + (trial % 5 == 0 ? 0 : -channels & 15),
                  size + draws.between(0, 3) + side * (dilation - 1),
                  size + draws.between(0, 9) + side * (dilation - 1)};
    const LayerPlan layer{.outputs = std::array{17, 18, 20, 24, 40, 50, 88, 150}[trial % 8],
                          .kernel = {side, side},
                          .dilation = {dilation, dilation},
                          .transposed = trial % 11 == 0,
                          .centred = trial % 2 == 0};
    EXPECT_LT(chain_error(draws, x, {layer}), kTolerance) << trial;
  }
}

TEST(FusedLayers, Stems) {
  Draws draws;
  for (int trial = 0; trial < 20; ++trial) {
    const int64_t side = draws.between(2, 7), stride = draws.between(1, 4);
    const Shape x{draws.between(1, 2), draws.between(1, 4), draws.between(7, 40), draws.between(7, 70)};
    const LayerPlan layer{.outputs = draws.between(1, 5) * 8, .kernel = {side, side}, .stride = {stride, stride}};
    EXPECT_LT(chain_error(draws, x, {layer}), kTolerance) << trial;
  }
}

TEST(FusedLayers, TransposedInBlocks) {
  Draws draws;
  for (int trial = 0; trial < 30; ++trial) {
    const Ints side{draws.between(1, 3), draws.between(1, 4)};
    const int64_t inputs = draws.between(1, 4) * (trial % 3 == 0 ? 3 : 8),
                  outputs = trial % 2 == 0 ? draws.between(1, 2) : draws.between(3, 30);
    const Convolution c{
        .stride = side, .dilation = {1, 1}, .before = {0, 0}, .after = {0, 0}, .output_padding = {0, 0}};
    const Shape x{draws.between(1, 2), inputs, draws.between(1, 9), draws.between(1, 30)};
    const Tensors tensors{draws.tensor(x, 1, trial % 4 == 0), Tensor(),
                          draws.tensor({x[0], outputs, x[2] * side[0], x[3] * side[1]}),
                          draws.tensor({inputs, outputs, side[0], side[1]}), draws.tensor({outputs})};
    const ConvolutionChain chain{{{c, true, draws.epilogue(true)}}};
    EXPECT_LT(error_of({kConvolutionChain, tensors, chain}), kTolerance) << trial;
  }
}

TEST(FusedLayers, TransposedChains) {
  Draws draws;
  for (int trial = 0; trial < 12; ++trial) {
    const Shape x{draws.between(1, 2), 8, draws.between(10, 30), draws.between(20, 40)};
    Tensors tensors{draws.tensor(x), Tensor(), Tensor()};
    ConvolutionChain chain;
    for (const auto& [inputs, outputs] : {std::pair(8, 24), std::pair(24, 1 + trial % 3)}) {
      chain.layers.push_back({{.stride = {draws.between(1, 3), 2},
                               .dilation = {draws.between(1, 2), 1},
                               .before = {draws.between(0, 2), 0},
                               .after = {draws.between(0, 2), 0},
                               .output_padding = {0, 0}},
                              true,
                              draws.epilogue(false)});
      tensors.push_back(draws.tensor({inputs, outputs, draws.between(1, 4), 2}, 0.3f));
      tensors.push_back(draws.tensor({outputs}));
    }
    EXPECT_LT(error_of({kConvolutionChain, tensors, chain}), kTolerance) << trial;
  }
}

// Row-major or channels-last.
Tensor drawn_image(Draws& draws, const Shape& shape) {
  Tensor x = draws.tensor(shape, 1, draws.chance());
  return draws.chance() ? x : apply(kMergeImages, {x, Tensor()}, MergedImages{.parts = {{}}});
}

TEST(FusedImages, Merge) {
  Draws draws;
  for (int trial = 0; trial < 40; ++trial) {
    MergedImages merged{.adds = draws.chance()};
    const Shape shape{draws.between(1, 3), draws.between(1, 70), 6 * draws.between(1, 2), 6 * draws.between(1, 9)};
    Tensors inputs;
    for (int64_t left = draws.between(1, 4); left > 0; --left) {
      merged.parts.push_back({draws.between(1, 3), draws.between(1, 3)});
      Shape part{shape[0], merged.adds ? shape[1] : draws.between(1, 40), shape[2] / merged.parts.back().height,
                 shape[3] / merged.parts.back().width};
      if (merged.adds && trial % 2 == 0) {
        part[static_cast<int>(draws.between(0, 3))] = 1;
        merged.parts.back() = {part[2] == 1 ? 1 : merged.parts.back().height,
                               part[3] == 1 ? 1 : merged.parts.back().width};
      }
      inputs.push_back(drawn_image(draws, part));
      inputs.push_back(draws.chance() ? draws.tensor({part[0], part[1], 1, 1}) : Tensor());
    }
    EXPECT_LT(error_of({kMergeImages, inputs, merged}), 1e-6) << trial;
  }
}

TEST(FusedImages, Interpolate) {
  Draws draws;
  for (int trial = 0; trial < 150; ++trial) {
    const Tensors x{
        drawn_image(draws, {draws.between(1, 2), draws.between(1, 20), draws.between(2, 14), draws.between(2, 30)})};
    Interpolation options{{.size = {draws.between(1, 30), draws.between(1, 60)},
                           .mode = static_cast<SampleMode>(trial % 3),
                           .align_corners = draws.chance(),
                           .align_mode = draws.between(0, 1)}};
    if (draws.chance()) {
      options.scales = {0.1 * static_cast<double>(draws.between(5, 30)),
                        0.1 * static_cast<double>(draws.between(5, 12))};
      options.size = scaled_sizes(x[0], options.scales);
    }
    EXPECT_LT(error_of({kInterpolate, x, options}), 2e-6) << trial;
  }
}

TEST(FusedImages, GridSample) {
  Draws draws;
  for (int trial = 0; trial < 60; ++trial) {
    const Tensor x = drawn_image(draws, {2, draws.between(1, 5), draws.between(1, 9), draws.between(1, 9)});
    const Tensor grid = draws.tensor({2, draws.between(1, 9), draws.between(1, 20), 2}, 3, draws.chance());
    const Tensors inputs{x, draws.chance() ? grid : round(grid * 4) / 4};
    const GridSampleOptions options{static_cast<SampleMode>(trial % 2), static_cast<GridPadding>(trial % 3),
                                    draws.chance()};
    EXPECT_LT(error_of({kGridSample, inputs, options}), 1e-6) << trial;
  }
}

TEST(FusedImages, MaxPoolValues) {
  Draws draws;
  for (int trial = 0; trial < 30; ++trial) {
    const Tensors x{drawn_image(draws, {2, draws.between(1, 70), draws.between(3, 9), draws.between(3, 9)})};
    const Pooling pooling{{.kernel = {draws.between(2, 3), 3},
                           .stride = {2, draws.between(1, 2)},
                           .pad_before = {1, 0},
                           .pad_after = {0, 1}}};
    EXPECT_EQ(error_of({kMaxPoolValues, x, pooling}), 0) << trial;
  }
}

TEST(FusedLayers, DenseAndTransposed) {
  Draws draws;
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t groups = draws.between(1, 2);
    const Shape x{draws.between(1, 2), groups * draws.between(1, 40), draws.between(9, 20), draws.between(9, 20)};
    const LayerPlan layer{.outputs = groups * draws.between(1, 70),
                          .kernel = {draws.between(1, 4), draws.between(2, 4)},
                          .stride = {draws.between(1, 2), draws.between(1, 3)},
                          .dilation = {draws.between(1, 2), draws.between(1, 2)},
                          .groups = groups,
                          .transposed = trial % 3 == 0,
                          .centred = trial % 3 != 1};
    EXPECT_LT(chain_error(draws, x, {layer}), kTolerance) << trial;
  }
}

TEST(FusedLayers, Pointwise) {
  Draws draws;
  for (int trial = 0; trial < 120; ++trial) {
    const int64_t groups = trial % 4 == 0 ? draws.between(2, 3) : 1;
    const int64_t inputs = trial % 10 == 1 ? draws.between(600, 1400) : draws.between(2, 70);
    const Shape x{draws.between(1, 3), groups * inputs, draws.between(1, 12), draws.between(1, 12)};
    LayerPlan layer{.outputs = groups * draws.between(1, 150), .groups = groups, .centred = trial % 6 != 0};
    if (trial % 3 == 0) layer.stride = {draws.between(1, 3), draws.between(1, 2)};
    EXPECT_LT(chain_error(draws, x, {layer}, draws.chance()), kTolerance) << trial;
  }
}

LayerPlan draw_depthwise(Draws& draws, int64_t channels) {
  if (draws.between(0, 3) > 0) {
    const int64_t size = 2 * draws.between(1, 3) + 1;
    return {channels, {size, size}, {draws.between(1, 2), draws.between(1, 2)}, {1, 1}, channels};
  }
  return {.outputs = channels,
          .kernel = {draws.between(1, 4), draws.between(1, 5)},
          .stride = {draws.between(1, 4), draws.between(1, 3)},
          .dilation = {draws.between(1, 2), draws.between(1, 2)},
          .groups = channels,
          .centred = false};
}

TEST(FusedLayers, Depthwise) {
  Draws draws;
  for (int trial = 0; trial < 150; ++trial) {
    const int64_t channels = draws.between(2, 50);
    const LayerPlan layer = draw_depthwise(draws, channels);
    const int64_t least = layer.centred ? 1 : 9;
    const Shape x{draws.between(1, 3), channels, draws.between(least, 15), draws.between(least, 40)};
    EXPECT_LT(chain_error(draws, x, {layer}), kTolerance) << trial;
  }
}

TEST(FusedLayers, Chains) {
  Draws draws;
  for (int trial = 0; trial < 40; ++trial) {
    const int64_t channels = draws.between(2, 60);
    const Shape x{draws.between(1, 3), channels, draws.between(9, 50), draws.between(9, 120)};
    const LayerPlan pointwise{.outputs = draws.between(2, 40), .centred = trial % 4 != 0};
    EXPECT_LT(chain_error(draws, x, {draw_depthwise(draws, channels), pointwise}), kTolerance) << trial;
  }
}

TEST(FusedLayers, LongChains) {
  Draws draws;
  for (int trial = 0; trial < 30; ++trial) {
    const bool has_stem = trial % 2 == 0;
    const Shape x{draws.between(1, 3), has_stem ? 3 : 10, draws.between(150, 200), draws.between(110, 140)};
    const int64_t first = draws.between(2, 20), second = draws.between(2, 20);
    const std::vector<LayerPlan> layers{has_stem ? LayerPlan{first, {3, 3}, {2, 2}} : LayerPlan{first},
                                        draw_depthwise(draws, first),
                                        {second},
                                        draw_depthwise(draws, second),
                                        {draws.between(2, 20)}};
    EXPECT_LT(chain_error(draws, x, layers, !has_stem && draws.chance()), 10 * kTolerance) << trial;
  }
}

TEST(FusedLayers, Linear) {
  Draws draws;
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t depth = draws.between(1, trial % 5 == 0 ? 1500 : 100), columns = draws.between(1, 300);
    const int64_t batch = draws.between(1, 3), rows = draws.between(trial == 0 ? 0 : 1, trial % 2 == 0 ? 3 : 100);
    const Epilogue epilogue = draws.epilogue(draws.chance());
    const Tensors inputs{
        draws.tensor({batch, rows, depth}, 2, rows > 0 && trial % 4 == 1),
        draws.tensor({depth, columns}, 2 / std::sqrt(static_cast<float>(depth))), draws.tensor({columns}),
        epilogue.residual != Epilogue::Residual::kNone ? draws.tensor({batch, rows, columns}) : Tensor()};
    EXPECT_LT(error_of({kFusedLinear, inputs, epilogue}), kTolerance) << trial;
  }
}

}  // namespace
}  // namespace sampan
