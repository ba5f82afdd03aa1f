#include "graph/capture.h"
#include "ops/activation.h"
#include "sampan/autograd.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/movement.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/write.h"
#include "testing.h"

namespace sampan {
namespace {

using Floats = std::vector<float>;

Graph capture_on_rows(FunctionRef<Tensor(const Tensor&)> function, Capture::Keeps keeps = nullptr) {
  Capture capture(std::move(keeps));
  const Tensor result = function(capture.add_input({{Size::unknown(), 2}, DType::kFloat32}));
  return capture.finish({&result, 1});
}

Tensor rows(int count) { return reshape(iota(2 * count, DType::kFloat32), {count, 2}); }
Tensor run(const Graph& graph, const Tensor& x) { return run_graph(graph, {&x, 1})[0]; }

TEST(Graph, OneCaptureRunsAtEverySize) {
  const auto function = [](const Tensor& x) {
    const Tensor joined = concat({slice(x, 0, 1, Range::kEnd), flip(x, {0}), tile(select(x, 0, -1), {x.size(0), 1})});
    return reshape(slice(joined, 0, -x.size(0) - 1, Range::kEnd, 2), {-1}) / x.size(0) + mean(x);
  };
  const Graph graph = capture_on_rows(function);
  for (int count = 1; count < 7; ++count)
    EXPECT_EQ(to_vector<float>(run(graph, rows(count))), to_vector<float>(function(rows(count))));
}

TEST(Graph, ShapeArithmeticOnTensorsFoldsIntoSizes) {
  const Graph graph = capture_on_rows([](const Tensor& x) {
    const Shape sizes = to_sizes(select(from_sizes(x.shape()), 0, 0) * 2);
    EXPECT_TRUE(sizes[0] == x.size(0) * 2);
    return reshape(x, sizes);
  });
  EXPECT_EQ(graph.nodes.size(), 1);
}

TEST(Graph, ASizeMayComeFromData) {
  const Graph graph = capture_on_rows([](const Tensor& x) { return ones(to_sizes(cast(max(x), DType::kInt64))); });
  EXPECT_EQ(run(graph, rows(2)).dim(0), 3);
  EXPECT_EQ(run(graph, rows(3)).dim(0), 5);
}

TEST(Graph, ACompositionIsOneNodeUnlessInlined) {
  const auto function = [](const Tensor& x) { return hardswish(x); };
  const Graph kept = capture_on_rows(function);
  const Graph inlined = capture_on_rows(function, [](const Call&) { return false; });
  ASSERT_EQ(kept.nodes.size(), 1);
  EXPECT_TRUE(kept.nodes[0].op == &kHardswish);
  for (const Node& node : inlined.nodes) EXPECT_TRUE(node.op->body == nullptr);
  EXPECT_EQ(to_vector<float>(run(inlined, rows(3))), to_vector<float>(run(kept, rows(3))));
}

TEST(Graph, AWriteThroughAViewReachesTheOtherViews) {
  const Graph graph = capture_on_rows([](const Tensor& x) {
    const Tensor root = clone(x);
    Tensor flat = flatten(root);
    assign(select(root, 1, 0), -1);
    return flat;
  });
  EXPECT_EQ(to_vector<float>(run(graph, rows(2))), (Floats{-1, 1, -1, 3}));
}

TEST(Graph, AWriteToAnOutsideTensorHappensOnEachRunAndNotInCapture) {
  const Tensor total = zeros({2});
  const Graph graph = capture_on_rows([&](const Tensor& x) {
    overwrite(total, total + sum(x, {0}));
    return total * 2;
  });
  EXPECT_EQ(to_vector<float>(total), (Floats{0, 0}));
  run(graph, rows(2));
  EXPECT_EQ(to_vector<float>(run(graph, rows(2))), (Floats{8, 16}));
  EXPECT_EQ(to_vector<float>(total), (Floats{4, 8}));
}

TEST(Graph, ARunIsDifferentiable) {
  const Tensor weight = full({2}, 3, DType::kFloat32);
  weight.set_stop_gradient(false);
  const Graph graph = capture_on_rows([&](const Tensor& x) { return sum(x * square(weight)); });
  backward({run(graph, rows(2))});
  EXPECT_EQ(to_vector<float>(grad_of(weight)), (Floats{12, 24}));
}

TEST(Graph, OnlyConstantsCanBeReadInCapture) {
  capture_on_rows([](const Tensor& x) {
    EXPECT_EQ(item(sum(iota(4))).integer(), 6);
    EXPECT_THROW(item(sum(x)), Error);
    EXPECT_THROW(item(from_sizes({x.size(0)})), Error);
    return x;
  });
}

TEST(Graph, WhatSymbolsLeftOpenIsCheckedAtRunTime) {
  const Graph graph = capture_on_rows([](const Tensor& x) { return x + ones({3, 2}); });
  EXPECT_EQ(run(graph, rows(1)).dim(0), 3);
  EXPECT_THROW(run(graph, rows(2)), Error);
  EXPECT_THROW(run(graph, ones({3, 5})), Error);
}

}  // namespace
}  // namespace sampan
