// What only the legacy format has. Its rules (legacy_*.cpp) name these.
#include "formats/import_rule.h"
#include "sampan/ops/activation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/indexing.h"
#include "sampan/ops/matmul.h"
#include "sampan/ops/movement.h"

namespace sampan::formats {
namespace {

Tensors align(const Use& op) {
  Tensors pair{op.input(0), op.input(1)};
  const int rank = std::max(pair[0].rank(), pair[1].rank());
  Tensor& lesser = pair[pair[0].rank() < rank ? 0 : 1];
  if (lesser.rank() == rank || lesser.rank() == 0) return pair;
  const int trailing = rank - normalize_axis("elementwise", op.integer("axis"), rank);
  Shape shape = lesser.shape();
  while (shape.size() > trailing && shape.back() == 1) shape.pop_back();
  check(shape.size() <= trailing, "elementwise", lesser.shape(), " does not fit from axis ", op.integer("axis"));
  shape.resize(trailing, 1);
  if (shape != lesser.shape()) lesser = reshape(lesser, shape);
  return pair;
}

Tensor import_pow(const Use& op) {
  const std::optional<Scalar> power = op.literal(1);
  const Tensor& x = op.input();
  return cast(power ? pow(x, *power) : pow(x, op.scalar(1, x.dtype())), x.dtype());
}

Tensor import_relu6(const Use& op) {
  return op.real("threshold") == 6 ? relu6(op.input()) : clip(op.input(), 0, op.real("threshold"));
}

Tensor swish(const Use& op) {
  return op.real("beta") == 1 ? silu(op.input()) : op.input() * sigmoid(op.input() * op.real("beta"));
}

Tensor hard_swish(const Use& op) {
  const double threshold = op.real("threshold"), divisor = op.real("scale"), offset = op.real("offset");
  if (threshold == 6 && divisor == 6 && offset == 3) return hardswish(op.input());
  return op.input() * clip(op.input() + offset, 0, threshold) / divisor;
}

Tensor scaled_matmul(const Use& op) {
  const Tensor product = matmul(op.input(0), op.input(1), op.flag("transpose_X"), op.flag("transpose_Y"));
  return op.real("alpha") == 1 ? product : product * op.real("alpha");
}

// The sizes of x before an axis, and those from it on.
std::pair<Shape, Shape> sizes_around(const char* op, const Tensor& x, int64_t axis) {
  check(axis >= 0 && axis <= x.rank(), op, x.shape(), " cannot be divided at axis ", axis);
  const Size* middle = x.shape().begin() + axis;
  return {Shape(x.shape().begin(), middle), Shape(middle, x.shape().end())};
}

Tensor reshaped(const Tensor& x, const Shape& shape) { return x.shape() == shape ? x : reshape(x, shape); }

// Both operands are matrices once their axes are merged.
Tensor mul(const Use& op) {
  const auto [rows, x_depth] = sizes_around("mul", op.input(0), op.integer("x_num_col_dims"));
  const auto [y_depth, columns] = sizes_around("mul", op.input(1), op.integer("y_num_col_dims"));
  Shape x_shape = rows, shape = rows;
  x_shape.push_back(element_count(x_depth));
  shape.append(columns.begin(), columns.end());
  const Tensor y = reshaped(op.input(1), {element_count(y_depth), element_count(columns)});
  return reshaped(matmul(reshaped(op.input(0), x_shape), y), shape);
}

// The ids are a column.
Tensor lookup_table(const Use& op) {
  const int64_t padding = op.integer("padding_idx");
  return embedding(squeeze(op.input(0), {-1}), op.input(1), padding == -1 ? std::nullopt : std::optional(padding));
}

constexpr ImportRule kRules[] = {
    {"legacy.at_least_1d", [](const Tensor& x) { return x.rank() == 0 ? reshape(x, {1}) : x; }},
    {"legacy.align", align},
    {"legacy.pow", import_pow},
    {"legacy.relu6", import_relu6},
    {"legacy.swish", swish},
    {"legacy.hard_swish", hard_swish},
    {"legacy.matmul", scaled_matmul},
    {"legacy.mul", mul},
    {"legacy.lookup_table", lookup_table},
};

}  // namespace

std::span<const ImportRule> legacy_imports() { return kRules; }

}  // namespace sampan::formats
