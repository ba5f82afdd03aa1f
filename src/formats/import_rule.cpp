#include "formats/import_rule.h"

#include <algorithm>

#include "graph/capture.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/view.h"

namespace sampan::formats {
namespace {

constexpr int64_t kMaxLoadElements = 1 << 20;

// A small file must not be able to ask for much time or memory at load.
bool is_quick_to_compute(const Tensor& x) {
  const ValueId value = Capture::current()->value_of(x);
  Graph needed = Capture::current()->graph();
  needed.outputs = {value};
  remove_dead_nodes(needed);
  Size total = 0;
  for (const Node& node : needed.nodes) {
    for (const ValueId output : node.outputs) total += element_count(needed.spec(output).shape);
    if (node.op->run != nullptr || total.is_symbolic() || total.value() > kMaxLoadElements) return false;
  }
  return true;
}

}  // namespace

const ImportedValue& Use::operand(int index) const {
  check(has(index), operation_.name, "operand ", index, " is missing");
  return *operands_[static_cast<size_t>(index)];
}

const Tensor& Use::input(int index) const {
  check(!operand(index).is_list, operation_.name, "operand ", index, " is a list, not a tensor");
  return operand(index).tensors[0];
}

const Tensors& Use::list(int index) const {
  const ImportedValue& value = operand(index);
  check(value.is_list && !value.tensors.empty(), operation_.name, "operand ", index, " is not a list of tensors");
  return value.tensors;
}

void Use::share_offsets(const Tensors& results) const {
  Tensors operands;
  for (const ImportedValue* value : operands_) {
    if (value != nullptr) operands.append(value->tensors.begin(), value->tensors.end());
  }
  offsets_.share(operands, results);
}

Shape Use::sizes(int index) const {
  Shape sizes;
  for (const Tensor& part : operand(index).tensors) {
    Size count = element_count(part.shape());
    // An item of a list is one size, even where that is not known yet, as of x[i:i + 1].
    if (count.is_symbolic() && operand(index).is_list) count = 1;
    check(!count.is_symbolic() && count.value() <= kMaxListLength, operation_.name, "operand ", index, " is ",
          part.shape(), "; it must be a short list of sizes");
    if (count == 0) continue;
    const Shape more = to_sizes(cast(part.shape() == Shape{count} ? part : reshape(part, {count}), DType::kInt64));
    sizes.append(more.begin(), more.end());
  }
  return sizes;
}

Size Use::size(int index) const {
  const Shape all = sizes(index);
  check(all.size() == 1, operation_.name, "operand ", index, " must be one integer");
  return all[0];
}

Tensor Use::constant(int index, DType dtype) const {
  check(input(index).has_data() || is_quick_to_compute(input(index)), operation_.name, "operand ", index,
        " must be a constant, and it varies or takes more than ", kMaxLoadElements, " elements to compute");
  const Tensor x = materialize(input(index), operation_.name);
  const EagerScope eager;
  return cast(x, dtype);
}

std::optional<Scalar> Use::literal(int index) const {
  const Tensor& x = input(index);
  if (operand(index).is_parameter || !x.has_data() || x.numel() != 1) return std::nullopt;
  return item(x);
}

Tensor Use::scalar(int index, DType dtype) const {
  const std::optional<Scalar> value = literal(index);
  return value ? scalar_tensor(*value, dtype) : cast(reshape(input(index), {}), dtype);
}

const Attribute* Use::find(std::string_view attribute) const {
  const auto found = std::ranges::find(operation_.attributes, attribute, &Attribute::name);
  return found == operation_.attributes.end() ? nullptr : &*found;
}

const Attribute& Use::get(std::string_view attribute) const {
  const Attribute* found = find(attribute);
  check(found != nullptr, operation_.name, "the attribute ", attribute, " is missing");
  require(found->kind != Attribute::Kind::kOther, text("the attribute ", attribute, " as ", found->text));
  return *found;
}

const std::vector<Scalar>& Use::numbers(std::string_view attribute) const {
  const Attribute& found = get(attribute);
  check(found.text.empty(), operation_.name, "the attribute ", attribute, " must hold numbers");
  return found.numbers;
}

Scalar Use::number(std::string_view attribute) const {
  check(numbers(attribute).size() == 1, operation_.name, "the attribute ", attribute, " must be one number");
  return numbers(attribute)[0];
}

Ints Use::integers(std::string_view attribute) const {
  Ints values;
  for (const Scalar& number : numbers(attribute)) values.push_back(number.integer());
  return values;
}

std::string_view Use::string(std::string_view attribute) const {
  check(get(attribute).numbers.empty(), operation_.name, "the attribute ", attribute, " must be a string");
  return get(attribute).text;
}

int Use::choice(std::string_view attribute, std::initializer_list<std::string_view> names) const {
  const auto* found = std::ranges::find(names, string(attribute));
  require(found != names.end(), text(attribute, " \"", string(attribute), "\""));
  return static_cast<int>(found - names.begin());
}

DType Use::dtype(std::optional<DType> unset) const {
  const std::string_view name = string("dtype");
  const std::optional<DType> dtype = name.starts_with("Undefined") ? unset : dtype_named(name);
  check(dtype.has_value(), operation_.name, "the dtype ", name, " is unknown");
  return *dtype;
}

void Use::require(bool holds, std::string_view what) const {
  if (!holds) fail(ErrorKind::kNotImplemented, operation_.name, what, " is not supported");
}

Tensors ImportRule::operator()(const Use& op) const {
  if (const auto* unary = std::get_if<Unary>(&function)) return {(*unary)(op.input())};
  if (const auto* binary = std::get_if<Binary>(&function)) return {(*binary)(op.input(0), op.input(1))};
  if (const auto* one_result = std::get_if<OneResult>(&function)) return {(*one_result)(op)};
  return std::get<Results>(function)(op);
}

}  // namespace sampan::formats
