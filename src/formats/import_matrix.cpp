// Matrix products and attention.
#include <algorithm>

#include "formats/import_rule.h"
#include "sampan/ops/attention.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/einsum.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/matmul.h"
#include "sampan/ops/movement.h"
#include "sampan/ops/rearrange.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/vector_norm.h"

namespace sampan::formats {
namespace {

Tensor product(const Use& op) {
  return matmul(op.input(0), op.input(1), op.flag("transpose_x"), op.flag("transpose_y"));
}

Tensor add_product(const Use& op) {
  return op.input(0) * op.real("beta") + matmul(op.input(1), op.input(2)) * op.real("alpha");
}

Tensor with_bias(const Use& op, const Tensor& y, int bias) { return op.has(bias) ? y + op.input(bias) : y; }

Tensor multi_dot(const Use& op) {
  Tensor total;
  for (const Tensor& x : op.list()) total = total.defined() ? matmul(total, x) : x;
  return total;
}

// The weight is [outputs, x's width, y's width].
Tensor bilinear(const Use& op) {
  return with_bias(op, swap_axes(sum(matmul(op.input(0), op.input(2)) * op.input(1), {-1}), 0, 1), 3);
}

// The axis 9 stands for the first of size 3.
Tensor cross(const Use& op) {
  const Tensor &x = op.input(0), &y = op.input(1);
  int64_t axis = op.integer("axis");
  if (axis == 9) axis = std::ranges::find(x.shape(), Size(3)) - x.shape().begin();
  return roll(x * roll(y, {-1}, {axis}) - roll(x, {-1}, {axis}) * y, {-1}, {axis});
}

Tensor kron(const Use& op) {
  const Tensor &x = op.input(0), &y = op.input(1);
  Shape outer, inner, shape;
  for (int back = std::max(x.rank(), y.rank()); back > 0; --back) {
    const Size blocks = back <= x.rank() ? x.size(-back) : 1, within = back <= y.rank() ? y.size(-back) : 1;
    for (const Size size : {blocks, Size(1)}) outer.push_back(size);
    for (const Size size : {Size(1), within}) inner.push_back(size);
    shape.push_back(blocks * within);
  }
  return reshape(reshape(x, outer) * reshape(y, inner), shape);
}

Tensor spectral_norm(const Use& op) {
  constexpr int64_t kMostIterations = 100;
  const int64_t iterations = op.integer("power_iters");
  op.require(iterations <= kMostIterations, text("more than ", kMostIterations, " iterations"));
  const Tensor matrix = flatten(move_axis(op.input(), op.integer("dim"), 0), 1);
  const auto unit = [&](const Tensor& x) { return x / (vector_norm(x) + op.real("eps")); };
  Tensor u = reshape(op.input(1), {-1}), v = reshape(op.input(2), {-1});
  for (int i = 0; i < iterations; ++i) {
    v = unit(matmul(u, matrix));
    u = unit(matmul(matrix, v));
  }
  return op.input() / matmul(u, matmul(matrix, v));
}

// A causal mask lines the last query up with the last key.
Tensor flash_attention(const Use& op) {
  const Tensor &query = op.input(0), &key = op.input(1);
  check(query.rank() == 4 && key.rank() == 4, "flash_attn", "q is ", query.shape(), " and k is ", key.shape());
  AttentionOptions options{.mask = op.optional_input(4), .dropout = op.flag("is_test") ? 0 : op.real("dropout")};
  options.causal = op.flag("causal") && query.size(1) == key.size(1);
  if (op.flag("causal") && !options.causal) {
    op.require(!op.has(4), "a mask with causal=True");
    options.mask = tril(ones({query.size(1), key.size(1)}, DType::kBool), key.size(1) - query.size(1));
  }
  return attention(query, key, op.input(2), options);
}

constexpr ImportRule kRules[] = {
    {"matmul", product},
    {"einsum", [](const Use& op) { return einsum(op.string("equation"), op.list()); }},
    {"bmm", product},
    {"mv", product},
    {"dot", [](const Use& op) { return cast(sum(op.input(0) * op.input(1), {-1}), op.input().dtype()); }},
    {"addmm", add_product},
    {"baddbmm", add_product},
    {"linear_v2",
     [](const Use& op) {
       return with_bias(op, matmul(op.input(0), op.input(1), false, op.flag("transpose_weight")), 2);
     }},
    {"multi_dot", multi_dot},
    {"bilinear", bilinear},
    {"cross", cross},
    {"kron", kron},
    {"spectral_norm", spectral_norm},
    {"flash_attn", flash_attention},
};

}  // namespace

std::span<const ImportRule> matrix_imports() { return kRules; }

}  // namespace sampan::formats
