// Operations that make tensors, random ones among them.
#include "formats/import_rule.h"
#include "graph/capture.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/indexing.h"
#include "sampan/ops/movement.h"
#include "sampan/ops/random.h"
#include "sampan/ops/rearrange.h"

namespace sampan::formats {
namespace {

constexpr int64_t kLargestLiteral = 64;

Tensor literal_tensor(const std::vector<Scalar>& numbers, const Shape& shape, DType dtype) {
  check(element_count(shape) == numbers.size(), "assign_value", numbers.size(), " values do not fill ", shape);
  const auto width = static_cast<size_t>(item_size(dtype));
  std::vector<std::byte> bytes(numbers.size() * width);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i].store(&bytes[i * width], dtype);
  const EagerScope eager;
  return from_host(bytes.data(), shape, dtype);
}

// A small one is mostly an argument of another operation, whose rule needs its value.
Tensor import_full(const Use& op) {
  const Shape shape = op.integers("shape");
  std::optional<EagerScope> eager;
  if (element_count(shape).value() <= kLargestLiteral) eager.emplace();
  return full(shape, op.number("value"), op.dtype());
}

Tensor filled(const Use& op, int value, const Shape& shape, DType dtype) {
  const std::optional<Scalar> literal = op.literal(value);
  return literal ? full(shape, *literal, dtype) : expand(op.scalar(value, dtype), shape);
}

Tensor full_batch_size_like(const Use& op) {
  Shape shape = op.integers("shape");
  const int from = normalize_axis("full_batch_size_like", op.integer("input_dim_idx"), op.input().rank());
  const int to = normalize_axis("full_batch_size_like", op.integer("output_dim_idx"), shape.size());
  if (!shape.empty() && op.input().rank() > 0) shape[to] = op.input().size(from);
  // Paddle writes `number / x` like this, whatever else of x's shape is unknown.
  for (int axis = 0; axis < shape.size() && shape.size() == op.input().rank(); ++axis) {
    if (shape[axis] == -1) shape[axis] = op.input().size(axis);
  }
  return full(shape, op.number("value"), op.dtype());
}

Tensor arange(const Use& op) {
  const DType dtype = op.dtype();
  if (is_integer(op.input(0).dtype()) && is_integer(op.input(1).dtype()) && is_integer(op.input(2).dtype())) {
    const Size start = op.size(0), step = op.size(2);
    return cast(iota(max(-((start - op.size(1)) / step), 0)) * step + start, dtype);
  }
  const Tensor start = op.scalar(0, DType::kFloat64), step = op.scalar(2, DType::kFloat64);
  const Tensor stop = op.scalar(1, DType::kFloat64);
  std::optional<EagerScope> eager;
  if (op.literal(0) && op.literal(1) && op.literal(2)) eager.emplace();
  const Size count = to_sizes(cast(maximum(ceil((stop - start) / step), 0), DType::kInt64))[0];
  eager.reset();
  return cast(iota(count, DType::kFloat64) * step + start, dtype);
}

// In float64.
Tensor evenly_spaced(const Use& op) {
  const Size count = op.size(2);
  const Tensor start = op.scalar(0, DType::kFloat64), stop = op.scalar(1, DType::kFloat64);
  const Tensor positions = iota(count, DType::kFloat64);
  const Size last = max(count - 1, 1);
  return where(equal(positions, last), stop, start + positions * ((stop - start) / last));
}

template <Tensor (*kTriangle)(const Tensor&, Size)>
Tensor triangle_indices(const Use& op) {
  const Shape shape{op.integer(op.has("rows") ? "rows" : "row"), op.integer(op.has("cols") ? "cols" : "col")};
  return cast(swap_axes(nonzero(kTriangle(ones(shape, DType::kBool), op.integer("offset"))), 0, 1), op.dtype());
}

Tensor key_of(const Use& op) {
  const int64_t seed = op.integer("seed");
  return seed == 0 ? next_key() : fixed_key(static_cast<uint64_t>(seed));
}

Tensor import_dropout(const Use& op) {
  const double probability = op.number(2).real();
  const bool upscales = op.choice("mode", {"downgrade_in_infer", "upscale_in_train"}) == 1;
  if (op.flag("is_test")) return upscales ? op.input() : op.input() * (1 - probability);
  const double factor = upscales && probability < 1 ? 1 / (1 - probability) : 1;
  return dropout(op.input(), probability, factor, {}, op.flag("fix_seed") ? key_of(op) : next_key());
}

constexpr ImportRule kRules[] = {
    {"full", import_full},
    {"full_int_array",
     [](const Use& op) { return literal_tensor(op.numbers("value"), {op.numbers("value").size()}, op.dtype()); }},
    {"assign_value",
     [](const Use& op) { return literal_tensor(op.numbers("values"), op.integers("shape"), op.dtype()); }},
    {"full_like", [](const Use& op) { return filled(op, 1, op.input().shape(), op.dtype(op.input().dtype())); }},
    {"full_with_tensor", [](const Use& op) { return filled(op, 0, op.sizes(1), op.dtype()); }},
    {"fill", [](const Use& op) { return filled(op, 1, op.input().shape(), op.input().dtype()); }},
    {"full_batch_size_like", full_batch_size_like},
    {"empty", [](const Use& op) { return zeros(op.sizes(0), op.dtype()); }},
    {"empty_like", [](const Use& op) { return zeros(op.input().shape(), op.dtype(op.input().dtype())); }},
    {"arange", arange},
    {"linspace", [](const Use& op) { return cast(evenly_spaced(op), op.dtype()); }},
    {"logspace", [](const Use& op) { return cast(pow(op.scalar(3, DType::kFloat64), evenly_spaced(op)), op.dtype()); }},
    {"tril_indices", triangle_indices<tril>},
    {"triu_indices", triangle_indices<triu>},
    {"eye", [](const Use& op) { return eye(op.size(0), op.size(op.size(1) == -1 ? 0 : 1), op.dtype()); }},
    {"shape64", [](const Tensor& x) { return from_sizes(x.shape()); }},
    {"shape", [](const Tensor& x) { return cast(from_sizes(x.shape()), DType::kInt32); }},
    {"numel", [](const Tensor& x) { return reshape(from_sizes({element_count(x.shape())}), {}); }},

    {"uniform",
     [](const Use& op) {
       return uniform(op.sizes(0), op.number(1).real(), op.number(2).real(), op.dtype(), key_of(op));
     }},
    {"gaussian",
     [](const Use& op) { return normal(op.sizes(0), op.real("mean"), op.real("std"), op.dtype(), key_of(op)); }},
    {"randint",
     [](const Use& op) { return cast(randint(op.sizes(0), op.integer("low"), op.integer("high")), op.dtype()); }},
    {"randperm", [](const Use& op) { return cast(randperm(op.integer("n")), op.dtype()); }},
    {"bernoulli", [](const Tensor& x) { return bernoulli(x); }},
    {"multinomial", [](const Use& op) { return multinomial(op.input(), op.size(1), op.flag("replacement")); }},
    {"dropout", import_dropout},
};

}  // namespace

std::span<const ImportRule> creation_imports() { return kRules; }

}  // namespace sampan::formats
