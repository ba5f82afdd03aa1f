#include <functional>
#include <random>

#include "core/thread_pool.h"
#include "graph/capture.h"
#include "sampan/autograd.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/einsum.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/ragged.h"
#include "sampan/ops/recurrent.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/signal.h"
#include "sampan/ops/view.h"
#include "testing.h"

namespace sampan {
namespace {

using Kind = RecurrentCell::Kind;
constexpr Kind kKinds[] = {Kind::kSimple, Kind::kLstm, Kind::kGru, Kind::kGruResetFirst};

Tensor noise(const Shape& shape, double scale = 1) {
  static std::mt19937 generator(1);
  std::vector<double> values(static_cast<size_t>(element_count(shape).value()));
  for (double& value : values) value = std::uniform_real_distribution(-scale, scale)(generator);
  return from_vector(values, shape);
}

double distance(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return INFINITY;
  return a.numel() == 0 ? 0 : item(max(abs(a - b))).real();
}

RecurrentLayer random_layer(Kind kind, int directions, int sequences, int units) {
  RecurrentLayer layer{.cell = {kind}, .first_hidden = noise({directions, sequences, units})};
  layer.weight = noise({directions, units, units * layer.cell.gate_count()}, 1 / std::sqrt(units));
  if (kind == Kind::kGru) layer.inner = noise({directions, units});
  if (kind == Kind::kLstm) {
    layer.inner = noise({directions, 3 * units});
    layer.first_cell = noise({directions, sequences, units});
  }
  return layer;
}

// float64 runs as the body.
void expect_kernel_is_body(const RecurrentLayer& layer, Shape shape, const Tensor& extents) {
  shape.push_back(layer.weight.size(0) * layer.weight.size(2));
  const Tensor x = noise(shape);
  const Tensors got = recurrent(cast(x, DType::kFloat32), layer, extents), want = recurrent(x, layer, extents);
  ASSERT_EQ(got.size(), want.size());
  for (int i = 0; i < got.size(); ++i) {
    EXPECT_LT(distance(got[i], want[i]), 1e-5) << layer.cell.kind << " on " << text(shape) << ", result " << i;
  }
}

TEST(Recurrent, TheKernelAgreesWithTheBody) {
  const Tensor lengths = from_sizes({3, 0, 7, 1, 7, 5, 2, 6});
  for (const Kind kind : kKinds) {
    for (const int units : {1, 21, 80}) {
      for (const int directions : {1, 2}) {
        RecurrentLayer layer = random_layer(kind, directions, 8, units);
        layer.reverse = layer.cell.update_keeps = units == 21;
        layer.all_cells = kind == Kind::kLstm && units != 1;
        expect_kernel_is_body(layer, {7, 8}, {});
        expect_kernel_is_body(layer, {0, 8}, {});
        expect_kernel_is_body(layer, {7, 8}, lengths);
        expect_kernel_is_body(layer, {31}, offsets_of_lengths(lengths));
      }
    }
  }
}

TEST(Recurrent, ThreadsShareSequencesOrColumns) {
  const int before = thread_count();
  set_thread_count(4);
  expect_kernel_is_body(random_layer(Kind::kLstm, 2, 5, 70), {6, 5}, from_sizes({6, 1, 4, 0, 6}));
  expect_kernel_is_body(random_layer(Kind::kGruResetFirst, 1, 1, 500), {3, 1}, {});
  set_thread_count(before);
}

// Compares a derivative along a random direction with a difference, and then does so for that derivative.
void expect_derivatives(const std::function<Tensor(const Tensor&)>& function, const Tensor& at, int orders) {
  constexpr double kStep = 1e-5;
  const Tensor weights = noise(function(at).shape()), direction = noise(at.shape());
  const auto total = [&](const Tensor& x) { return sum(function(x) * weights); };
  const auto gradient = [&](const Tensor& x) {
    if (x.stop_gradient()) x.set_stop_gradient(false);
    return grad({total(x)}, {x}, {}, {.retain_graph = true, .create_graph = true})[0];
  };
  const Tensor difference = (total(at + direction * kStep) - total(at - direction * kStep)) / (2 * kStep);
  EXPECT_LT(distance(sum(gradient(at.detach()) * direction), difference), 1e-6);
  if (orders > 1) expect_derivatives(gradient, at, orders - 1);
}

TEST(Recurrent, HasDerivativesOfHigherOrders) {
  for (const Kind kind : kKinds) {
    const RecurrentLayer layer = random_layer(kind, 2, 2, 3);
    const Tensor x = noise({5, layer.weight.size(2) * 2});
    const auto of_weight = [&](const Tensor& weight) {
      RecurrentLayer changed = layer;
      changed.weight = weight;
      return recurrent(x, changed, from_sizes({0, 2, 5}))[0];
    };
    expect_derivatives(of_weight, layer.weight, 2);
  }
}

TEST(Recurrent, TheKernelHasTheDerivativeOfTheBody) {
  const RecurrentLayer layer = random_layer(Kind::kLstm, 1, 2, 3);
  const Tensor values = noise({4, 2, 12});
  Tensors grads;
  for (const Tensor& x : {cast(values, DType::kFloat32), values}) {
    x.set_stop_gradient(false);
    const Tensors results = recurrent(x, layer);
    grads.push_back(grad({sum(results[0]) + sum(results[2])}, {x})[0]);
  }
  EXPECT_LT(distance(grads[0], grads[1]), 1e-5);
}

TEST(Recurrent, RefusesOffsetsThatDoNotFit) {
  const RecurrentLayer layer = random_layer(Kind::kSimple, 1, 2, 3);
  for (const Shape& offsets : {Shape{0, 2, 6}, Shape{1, 2, 5}, Shape{0, 7, 5}, Shape{0, 5}}) {
    EXPECT_THROW(recurrent(zeros({5, 3}), layer, from_sizes(offsets)), Error);
  }
}

TEST(Signal, TransformsHaveDerivatives) {
  for (const int length : {6, 7}) {
    const Tensor at = noise({2, length, 3});
    expect_derivatives([&](const Tensor& x) { return irfft(square(rfft(x, 1)), length, 1); }, at, 2);
    expect_derivatives([](const Tensor& x) { return imag(fft(square(fft(x, 1)), 0, true)); }, at, 2);
    expect_derivatives([](const Tensor& x) { return overlap_add(square(frame(x, 3, 2, 1)), 1, 1); }, at, 2);
  }
}

TEST(Einsum, HasDerivatives) {
  expect_derivatives([](const Tensor& x) { return einsum("iij,...j,kil->l...", {x, x, x}); }, noise({3, 3, 2}), 2);
}

TEST(Einsum, ChecksSymbolicSizesWhenItRuns) {
  Capture capture;
  const Spec spec{{Size::unknown(), Size::unknown()}};
  const Graph graph = capture.finish(Tensors{einsum("ij,ij", {capture.add_input(spec), capture.add_input(spec)})});
  EXPECT_EQ(item(run_graph(graph, Tensors{ones({2, 1}), ones({1, 3})})[0]).real(), 6);
  EXPECT_THROW(run_graph(graph, Tensors{ones({2, 3}), ones({3, 2})}), Error);
}

}  // namespace
}  // namespace sampan
