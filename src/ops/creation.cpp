#include "ops/creation.h"

#include <algorithm>
#include <optional>

#include "core/device.h"
#include "core/tensor_state.h"
#include "graph/apply.h"
#include "graph/capture.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace sampan {
namespace {

constexpr int kMaxSizes = 1 << 16;
constexpr int kMaxFoldDepth = 32;

using MaybeSizes = std::optional<Shape>;

Shape read_sizes(const Tensor& x) {
  const EagerScope eager;
  const std::vector<int64_t> values = to_vector<int64_t>(cast(x, DType::kInt64));
  return {values.begin(), values.end()};
}

MaybeSizes fold_arithmetic(const Op& op, const Shape& a, const Shape& b) {
  Shape result;
  for (int i = 0; i < std::max(a.size(), b.size()) && !a.empty() && !b.empty(); ++i) {
    const Size x = a[i % a.size()];
    const Size y = b[i % b.size()];
    if (&op == &kAdd) result.push_back(x + y);
    if (&op == &kSubtract) result.push_back(x - y);
    if (&op == &kMultiply) result.push_back(x * y);
    if (&op == &kFloorDivide) result.push_back(x / y);
    if (&op == &kRemainder) result.push_back(x % y);
    if (&op == &kMinimum) result.push_back(min(x, y));
    if (&op == &kMaximum) result.push_back(max(x, y));
    if (result.size() == i) return std::nullopt;
  }
  return result;
}

std::optional<bool> fold_relation(const Op& op, Size a, Size b) {
  if (&op == &kEqual || &op == &kNotEqual) {
    return a == b || !may_equal(a, b) ? std::optional((a == b) == (&op == &kEqual)) : std::nullopt;
  }
  if (&op == &kLessThan || &op == &kLessEqual) {
    if (known_less(a, b) || known_less(b, a)) return known_less(a, b);
    return a == b ? std::optional(&op == &kLessEqual) : std::nullopt;
  }
  if (&op == &kBitwiseAnd) return a == 1 && b == 1;
  return &op == &kBitwiseOr ? std::optional(a == 1 || b == 1) : std::nullopt;
}

// One boolean, as 0 or 1.
MaybeSizes fold_truth(const Op& op, const std::vector<Shape>& inputs) {
  if (&op == &kReshape) return inputs[0];
  if (&op == &kCast) return fold_truth(kNotEqual, {inputs[0], {0}});
  if (&op == &kBitwiseNot) return fold_truth(kEqual, {inputs[0], {0}});
  if (inputs.size() != 2 || inputs[0].size() != 1 || inputs[1].size() != 1) return std::nullopt;
  const std::optional<bool> truth = fold_relation(op, inputs[0][0], inputs[1][0]);
  return truth ? MaybeSizes(Shape{*truth ? 1 : 0}) : std::nullopt;
}

// Follows shape arithmetic back to sizes, so that `shape(x)[0] * 2` is an expression and not a fresh symbol.
class SizeFolder {
 public:
  explicit SizeFolder(const Capture& capture) : capture_(capture) {}

  MaybeSizes fold(ValueId value, int depth = 0) {
    const Spec& spec = capture_.graph().spec(value);
    const bool is_truth = spec.dtype == DType::kBool && element_count(spec.shape) == 1;
    const bool holds_sizes = is_integer(spec.dtype) && item_size(spec.dtype) >= 4;
    if (depth > kMaxFoldDepth || --steps_left_ < 0 || !(is_truth || holds_sizes) || spec.is_list ||
        spec.shape.size() > 1 || !known_less(element_count(spec.shape), kMaxSizes)) {
      return std::nullopt;
    }
    if (const Tensor constant = capture_.constant(value); constant.defined()) return read_sizes(constant);
    const Node* node = capture_.producer(value);
    if (node == nullptr || is_symbolic(spec.shape)) return std::nullopt;
    std::vector<Shape> inputs;
    for (const ValueId input : node->inputs) {
      const MaybeSizes sizes = input != kNoValue ? fold(input, depth + 1) : std::nullopt;
      if (!sizes) return std::nullopt;
      inputs.push_back(*sizes);
    }
    if (is_truth) return fold_truth(*node->op, inputs);
    return fold_node(*node, inputs, static_cast<int>(element_count(spec.shape).value()));
  }

 private:
  static MaybeSizes fold_node(const Node& node, const std::vector<Shape>& inputs, int count) {
    const Op* op = node.op;
    if (op == &kFromSizes) return node.attributes.as<FromSizes>().sizes;
    if (op == &kFull) return Shape(count, node.attributes.as<Full>().value.integer());
    if (op == &kCast || op == &kClone || op == &kStopGradient || op == &kReshape) return inputs[0];
    if (op == &kScale) return fold_arithmetic(kAdd, *fold_arithmetic(kMultiply, inputs[0], inputs[1]), inputs[2]);
    if (op == &kSlice) return fold_slice(node.attributes.as<Slice>().ranges, inputs[0], count);
    if (op != &kConcat) return inputs.size() == 2 ? fold_arithmetic(*op, inputs[0], inputs[1]) : std::nullopt;
    Shape joined;
    for (const Shape& part : inputs) joined.append(part.begin(), part.end());
    return joined;
  }

  static MaybeSizes fold_slice(const Ranges& ranges, const Shape& sizes, int count) {
    if (!ranges.empty() && ranges[0].start.is_symbolic()) return std::nullopt;
    Placement placement{{1}, 0};
    place_slice({sizes.size()}, ranges, placement);
    Shape part;
    for (int i = 0; i < count; ++i) part.push_back(sizes[placement.offset + i * placement.strides[0]]);
    return part;
  }

  const Capture& capture_;
  int steps_left_ = 1000;
};

// The parts of a joined list are taken one by one, so that a -1 or a 64 stays known beside a size that is computed.
Shape captured_sizes(Capture& capture, ValueId value, int depth_left) {
  if (const MaybeSizes folded = SizeFolder(capture).fold(value)) return *folded;
  const Shape shape = capture.graph().spec(value).shape;
  const Node* node = capture.producer(value);
  const auto is_short_list = [&](ValueId part) {
    const Spec& spec = capture.graph().spec(part);
    return is_integer(spec.dtype) && item_size(spec.dtype) >= 4 && spec.shape.size() == 1 && !is_symbolic(spec.shape);
  };
  Shape sizes;
  if (depth_left > 0 && node != nullptr && (node->op == &kConcat || node->op == &kCast) &&
      std::ranges::all_of(node->inputs, is_short_list)) {
    for (const ValueId part : node->inputs) {
      const Shape more = captured_sizes(capture, part, depth_left - 1);
      sizes.append(more.begin(), more.end());
    }
    return sizes;
  }
  for (int i = 0; i < element_count(shape).value(); ++i) sizes.push_back(capture.element_symbol(value, i));
  return sizes;
}

}  // namespace

const Op kFull{
    .name = "full",
    .infer = [](const Call& call) -> Specs {
      const auto& full = call.attrs<Full>();
      for (const Size size : full.shape)
        check(!known_less(size, 0), "full", "the shape ", full.shape, " has a negative size");
      return {{full.shape, full.dtype}};
    },
};
Tensor full(const Shape& shape, const Scalar& value, DType dtype) {
  return apply(kFull, {}, Full{shape, value, dtype});
}

Tensor full_like(const Tensor& x, const Scalar& value) {
  struct Restore {
    Device& device;
    ~Restore() { set_current_device(device); }
  } const restore{current_device()};
  set_current_device(x.device());
  return full(x.shape(), value, x.dtype());
}

const Op kIota{
    .name = "arange",
    .infer = [](const Call& call) -> Specs {
      const Size count = call.attrs<Iota>().count;
      check(!known_less(count, 0), "arange", "the count ", count, " is negative");
      return {{{count}, DType::kInt64}};
    },
};
Tensor iota(Size count, DType dtype) { return cast(apply(kIota, {}, Iota{count}), dtype); }

const Op kFromSizes{
    .name = "shape",
    .infer = [](const Call& call) -> Specs {
      return {{{call.attrs<FromSizes>().sizes.size()}, DType::kInt64}};
    },
};
Tensor from_sizes(const Shape& sizes) { return apply(kFromSizes, {}, FromSizes{sizes}); }

Shape to_sizes(const Tensor& x) {
  check_type(is_integer(x.dtype()), "shape", "sizes must be integers, not ", x.dtype());
  const int64_t count = x.numel();
  check(count < kMaxSizes, "shape", "a tensor of shape ", x.shape(), " is too long for a list of sizes");
  Capture* capture = Capture::current();
  if (capture == nullptr) return read_sizes(x);
  return captured_sizes(*capture, capture->value_of(x), kMaxFoldDepth);
}

}  // namespace sampan
