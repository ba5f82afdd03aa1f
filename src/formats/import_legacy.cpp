// Operations of Paddle 1.x and 2.x that Paddle 3 has dropped, changed, or kept only for old models.
#include "formats/import_rule.h"
#include "sampan/ops/activation.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/indexing.h"
#include "sampan/ops/matmul.h"
#include "sampan/ops/movement.h"
#include "sampan/ops/rearrange.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/resample.h"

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

Tensor soft_relu(const Use& op) { return log1p(exp(clip(op.input(), -op.real("threshold"), op.real("threshold")))); }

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

Tensor fully_connected(const Use& op) {
  op.require(!op.flag("padding_weights"), "a padded weight");
  const Tensor y = op.has(2) ? mul(op) + reshape(op.input(2), {-1}) : mul(op);
  return op.has("activation_type") && op.choice("activation_type", {"", "relu"}) == 1 ? relu(y) : y;
}

Tensor as_matrix(const char* op, const Tensor& x, int64_t axis) {
  const auto [rows, columns] = sizes_around(op, x, axis);
  return reshape(x, {element_count(rows), element_count(columns)});
}

Tensor cos_sim(const Use& op) {
  const Tensor x = as_matrix("cos_sim", op.input(0), 1), y = as_matrix("cos_sim", op.input(1), 1);
  return sum(x * y, {1}, true) / (sqrt(sum(square(x), {1}, true)) * sqrt(sum(square(y), {1}, true)));
}

// Ids are a column.
Tensor lookup_table(const Use& op) {
  const int64_t padding = op.integer("padding_idx");
  return embedding(squeeze(op.input(0), {-1}), op.input(1), padding == -1 ? std::nullopt : std::optional(padding));
}

Tensor column_one_hot(const Use& op) {
  const Tensor ids = squeeze(op.input(), {-1});
  if (!op.flag("allow_out_of_range")) return one_hot(ids, op.size(1));
  return cast(equal(unsqueeze(ids, {-1}), iota(op.size(1))), DType::kFloat32);
}

// Of probabilities.
Tensor cross_entropy(const Use& op) {
  const Tensor& x = op.input(0);
  if (op.flag("soft_label")) return -sum(log(x) * op.input(1), {-1}, true);
  const Tensor labels = op.input(1).rank() < x.rank() ? unsqueeze(op.input(1), {-1}) : op.input(1);
  const Tensor ignored = equal(labels, op.integer("ignore_index"));
  const Tensor loss = where(ignored, 0, -log(take_along_axis(x, where(ignored, 0, labels), -1, "cross_entropy")));
  return reshaped(loss, op.input(1).shape());
}

const Shape& fitting(const char* op, const Tensor& x, const Shape& sizes) {
  check(sizes.size() == x.rank(), op, sizes, " does not have a size for each axis of ", x.shape());
  return sizes;
}

Tensor tile_as(const Use& op) {
  Shape repeats = fitting("expand_as", op.input(), op.input(1).shape());
  for (int axis = 0; axis < repeats.size(); ++axis) repeats[axis] = repeats[axis] / op.input().size(axis);
  return tile(op.input(), repeats);
}

Tensor pad_like(const Use& op) {
  const Tensor& y = op.input(1);
  Shape after = fitting("pad_constant_like", y, op.input(0).shape());
  for (int axis = 0; axis < after.size(); ++axis) after[axis] = after[axis] - y.size(axis);
  return pad(y, Shape(y.rank(), 0), after, op.number("pad_value"));
}

const Tensor& image(const char* name, const Use& op) {
  check(op.input().rank() == 4, name, "x is ", op.input().shape(), "; it needs four axes");
  return op.input();
}

Tensor pad2d(const Use& op) {
  const Tensor& x = image("pad2d", op);
  const Shape paddings = fitting("pad2d", x, op.sizes(1));
  Shape before(4, 0), after(4, 0);
  for (int i = 0; i < 4; ++i) (i % 2 == 0 ? before : after)[(op.is_channels_last() ? 1 : 2) + i / 2] = paddings[i];
  if (op.string("mode") == "constant") return pad(x, before, after, op.number("pad_value"));
  return pad(x, before, after, static_cast<Border>(op.choice("mode", {"reflect", "edge"})));
}

Tensor scaled_size(const Use& op) {
  const Tensor x = op.is_channels_last() ? move_axis(op.input(), -1, 1) : op.input();
  return from_sizes(scaled_sizes(x, {op.number(1).real()}));
}

Tensor affine_channel(const Use& op) {
  const bool is_last = op.has("data_layout") && op.string("data_layout") == "NHWC";
  Shape shape(is_last ? 1 : std::max(op.input().rank() - 1, 1), 1);
  shape[0] = -1;
  return op.input() * reshape(op.input(1), shape) + reshape(op.input(2), shape);
}

Tensor local_response_norm(const Use& op) {
  constexpr int64_t kWidestWindow = 255;
  const Tensor& x = image("lrn", op);
  const int64_t window = op.integer("n");
  check(window >= 1 && window <= kWidestWindow, "lrn", "its window of ", window, " channels is out of range");
  const int axis = op.is_channels_last() ? 3 : 1;
  Shape before(4, 0), after(4, 0);
  before[axis] = (window - 1) / 2;
  after[axis] = window / 2;
  const Tensor squares = pad(square(x), before, after);
  Tensor total = slice(squares, axis, 0, x.size(axis));
  for (int64_t i = 1; i < window; ++i) total = total + slice(squares, axis, i, x.size(axis) + i);
  return x * pow(total * op.real("alpha") + op.real("k"), -op.real("beta"));
}

// Darknet's "reorg": it moves channels into space, and then reads the result as if it had done the opposite.
Tensor space_to_depth(const Use& op) {
  const Tensor& x = image("space_to_depth", op);
  const Size block = op.integer("blocksize"), batch = x.size(0), channels = x.size(1);
  const Tensor blocks = reshape(x, {batch, block, block, channels / (block * block), x.size(2), x.size(3)});
  return reshape(transpose(blocks, {0, 3, 4, 1, 5, 2}),
                 {batch, channels * block * block, x.size(2) / block, x.size(3) / block});
}

Tensor keep_axis(const Use& op) {
  return op.input().rank() + 1 == op.integer("rank") ? unsqueeze(op.input(), {-1}) : op.input();
}

constexpr ImportRule kRules[] = {
    {"legacy.keep_axis", keep_axis},
    {"legacy.align", align},
    {"legacy.pow", import_pow},
    {"legacy.relu6", import_relu6},
    {"legacy.swish", swish},
    {"legacy.hard_swish", hard_swish},
    {"legacy.soft_relu", soft_relu},
    {"legacy.cos_sim", cos_sim},
    {"legacy.matmul", scaled_matmul},
    {"legacy.mul", mul},
    {"legacy.fc", fully_connected},
    {"legacy.cross_entropy", cross_entropy},

    {"legacy.lookup_table", lookup_table},
    {"legacy.one_hot", column_one_hot},
    {"legacy.flatten", [](const Use& op) { return as_matrix("flatten", op.input(), op.integer("axis")); }},
    {"legacy.expand_as", tile_as},
    {"legacy.pad_like", pad_like},

    {"legacy.pad2d", pad2d},
    {"legacy.scaled_size", scaled_size},
    {"legacy.space_to_depth", space_to_depth},
    {"affine_channel", affine_channel},
    {"lrn", local_response_norm},
};

}  // namespace

std::span<const ImportRule> legacy_imports() { return kRules; }

}  // namespace sampan::formats
