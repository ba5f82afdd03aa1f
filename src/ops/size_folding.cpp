#include "ops/size_folding.h"

#include <algorithm>
#include <map>

#include "graph/apply.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"

namespace sampan {
namespace {

constexpr int kMaxElements = 256;
constexpr int kMaxDepth = 64;
constexpr size_t kMaxValues = 1000;
constexpr Size kUnknown = Size::unknown();

bool is_among(const Op* op, std::initializer_list<const Op*> ops) { return std::ranges::find(ops, op) != ops.end(); }

bool is_foldable(const Spec& spec) {
  const bool holds_sizes = spec.dtype == DType::kBool || (is_integer(spec.dtype) && item_size(spec.dtype) >= 4);
  return holds_sizes && !spec.is_list && !is_symbolic(spec.shape) &&
         known_less(element_count(spec.shape), kMaxElements);
}

Size is_equal(Size a, Size b) { return a == b ? 1 : may_equal(a, b) ? kUnknown : 0; }
Size is_less(Size a, Size b) { return known_less(a, b) ? 1 : may_be_less(a, b) ? kUnknown : 0; }
Size negation(Size truth) { return truth == kUnknown ? truth : 1 - truth; }

Size fold_boolean(const Op* op, const Shape& x) {
  if (op == &kCast) return negation(is_equal(x[0], 0));
  if (op == &kEqual) return is_equal(x[0], x[1]);
  if (op == &kNotEqual) return negation(is_equal(x[0], x[1]));
  if (op == &kLessThan) return is_less(x[0], x[1]);
  if (op == &kLessEqual) return negation(is_less(x[1], x[0]));
  if (op == &kBitwiseNot) return negation(x[0]);
  if (op == &kBitwiseAnd) return min(x[0], x[1]);
  return op == &kBitwiseOr ? max(x[0], x[1]) : kUnknown;
}

Size fold_integer(const Op* op, const Shape& x) {
  if (op == &kCast) return x[0];
  if (op == &kNegative) return -x[0];
  if (op == &kAbs) return max(x[0], -x[0]);
  if (op == &kAdd) return x[0] + x[1];
  if (op == &kSubtract) return x[0] - x[1];
  if (op == &kMultiply) return x[0] * x[1];
  if (op == &kFloorDivide) return x[0] / x[1];
  if (op == &kRemainder) return x[0] % x[1];
  if (op == &kMinimum) return min(x[0], x[1]);
  if (op == &kMaximum) return max(x[0], x[1]);
  if (op == &kScale) return x[0] * x[1] + x[2];
  return op == &kClip ? min(max(x[0], x[1]), x[2]) : kUnknown;
}

Size fold_element(const Op* op, const Shape& x, DType dtype) {
  if (op == &kClone || op == &kStopGradient) return x[0];
  if (op == &kWhere) return x[0] == kUnknown ? kUnknown : x[x[0] == 1 ? 1 : 2];
  if (x.contains(kUnknown)) return kUnknown;
  return dtype == DType::kBool ? fold_boolean(op, x) : fold_integer(op, x);
}

class SizeFolder {
 public:
  explicit SizeFolder(const Capture& capture) : capture_(capture) {}

  // Empty if nothing is known.
  const Shape& fold(ValueId value, int depth) {
    const auto [place, is_new] = folded_.try_emplace(value);
    if (!is_new || depth > kMaxDepth || folded_.size() > kMaxValues) return place->second;
    const Tensor constant = capture_.constant(value);
    if (constant.defined() && (depth == 0 || is_foldable(spec(value)))) return place->second = read_sizes(constant);
    const Node* node = capture_.producer(value);
    if (node == nullptr || !is_foldable(spec(value))) return place->second;
    try {
      place->second = fold_node(*node, value, depth);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it needs symbols' values, or a run will report it
    }
    return place->second;
  }

 private:
  const Spec& spec(ValueId value) const { return capture_.graph().spec(value); }
  int count(ValueId value) const { return static_cast<int>(element_count(spec(value).shape).value()); }

  Shape fold_node(const Node& node, ValueId output, int depth) {
    const Op* op = node.op;
    if (op == &kFromSizes) return node.attributes.as<FromSizes>().sizes;
    if (op == &kFull) return Shape(count(output), node.attributes.as<Full>().value.integer());
    const bool moves =
        is_among(op, {&kBroadcast, &kTranspose, &kSlice, &kSplit, &kConcat, &kSliceUpdate}) || indexes(op);
    if (!moves && !op->has(kElementwise) && !is_among(op, {&kReshape, &kClone, &kSum, &kProd})) return {};
    std::vector<Shape> inputs;
    for (const ValueId input : node.inputs) {
      if (input == kNoValue || !is_foldable(spec(input))) return {};
      inputs.emplace_back(fold(input, depth + 1)).resize(count(input), kUnknown);
    }
    if (op == &kReshape) return count(output) == inputs[0].size() ? inputs[0] : Shape();
    if (moves) return moved(node, inputs, output);
    if (op == &kSum || op == &kProd) return count(output) == 1 ? total(op, inputs[0]) : Shape();
    return elementwise(op, inputs, output);
  }

  static bool indexes(const Op* op) { return op == &kIndexSelect || op == &kGatherNd; }

  // The op runs on the elements' positions.
  Shape moved(const Node& node, const std::vector<Shape>& inputs, ValueId output) const {
    const EagerScope eager;
    Shape elements;
    Tensors positions;
    for (const Shape& input : inputs) {
      const Shape& shape = spec(node.inputs[positions.size()]).shape;
      const bool is_index = indexes(node.op) && !positions.empty();
      if (is_index && is_symbolic(input)) return {};
      positions.push_back(reshape(is_index ? from_sizes(input) : iota(input.size()) + elements.size(), shape));
      elements.append(input.begin(), input.end());
    }
    const Tensors results = apply_all(*node.op, positions, node.attributes.ref());
    Shape sizes = read_sizes(results[std::ranges::find(node.outputs, output) - node.outputs.begin()]);
    for (Size& size : sizes) size = elements[size.value()];
    return sizes;
  }

  static Shape total(const Op* op, const Shape& sizes) {
    if (sizes.contains(kUnknown)) return {};
    Size result = op == &kSum ? 0 : 1;
    for (const Size size : sizes) result = op == &kSum ? result + size : result * size;
    return {result};
  }

  Shape elementwise(const Op* op, const std::vector<Shape>& inputs, ValueId output) const {
    Shape sizes;
    for (int i = 0; i < count(output); ++i) {
      Shape operands;
      for (const Shape& input : inputs) {
        operands.push_back(input.size() == count(output) ? input[i] : input.size() == 1 ? input[0] : kUnknown);
      }
      sizes.push_back(fold_element(op, operands, spec(output).dtype));
    }
    return sizes;
  }

  const Capture& capture_;
  std::map<ValueId, Shape> folded_;
};

}  // namespace

Shape read_sizes(const Tensor& x) {
  const EagerScope eager;
  const std::vector<int64_t> values = to_vector<int64_t>(cast(x, DType::kInt64));
  return {values.begin(), values.end()};
}

Shape folded_sizes(const Capture& capture, ValueId value) {
  Shape sizes = SizeFolder(capture).fold(value, 0);
  sizes.resize(static_cast<int>(element_count(capture.graph().spec(value).shape).value()), kUnknown);
  return sizes;
}

}  // namespace sampan
