#include "formats/program_desc.h"

#include <algorithm>
#include <bit>

#include "formats/protobuf.h"

namespace sampan::formats {
namespace {

using Kind = Attribute::Kind;

// Paddle's number for each dtype, in the order of DType.
constexpr int64_t kDTypeCodes[kDTypeCount] = {0, 21, 1, 2, 3, 20, 36, 37, 38, 32, 33, 4, 22, 5, 6, 23, 24};
enum TensorDescField { kDType = 1, kSize };

template <class... Parts>
void expect(bool holds, const Parts&... parts) {
  check(holds, "the program is damaged", parts...);
}

Field next_field(std::string_view& message) {
  const std::optional<Field> field = take_field(message);
  expect(field.has_value(), "a field runs past the end of its message");
  return *field;
}

std::string_view bytes_of(const Field& field) {
  expect(field.bytes.has_value(), "a number stands where a name or a message should");
  return *field.bytes;
}

int64_t integer_of(const Field& field) {
  expect(!field.bytes, "a name or a message stands where a number should");
  return field.value;
}

float float_of(const Field& field) { return std::bit_cast<float>(static_cast<uint32_t>(integer_of(field))); }
double double_of(const Field& field) { return std::bit_cast<double>(integer_of(field)); }

Scalar read_complex(std::string_view message) {
  double parts[2] = {};
  while (!message.empty()) {
    const Field field = next_field(message);
    if (field.number == 1 || field.number == 2) parts[field.number - 1] = double_of(field);
  }
  return Scalar::complex(parts[0], parts[1]);
}

Scalar read_scalar(std::string_view message) {
  enum { kBool = 2, kInteger, kReal, kComplex };
  Scalar scalar;
  while (!message.empty()) {
    const Field field = next_field(message);
    if (field.number == kBool) scalar = integer_of(field) != 0;
    if (field.number == kInteger) scalar = integer_of(field);
    if (field.number == kReal) scalar = double_of(field);
    if (field.number == kComplex) scalar = read_complex(bytes_of(field));
  }
  return scalar;
}

// Numbers keep their own kinds, so all are read as one kind of array.
void read_attribute(std::string_view message, OpDesc& op) {
  // clang-format off
  enum { kName = 1, kInt = 3, kFloat, kString, kInts, kFloats, kStrings, kBool = 10, kBools, kBlock, kLong, kBlocks,
         kLongs, kDoubles, kVariable, kVariables, kDouble, kScalar, kScalars };
  // clang-format on
  Attribute attribute{.kind = Kind::kArray};
  Slot slot;
  Names strings;
  while (!message.empty()) {
    const Field field = next_field(message);
    switch (field.number) {
      case kName:
        slot.name = bytes_of(field);
        // Notes for Paddle's tools, among them a Python call stack that can be most of the file.
        if (slot.name.starts_with("op_")) return;
        break;
      case kInt:
      case kInts:
      case kBlock:
      case kBlocks:
      case kLong:
      case kLongs:
        attribute.numbers.emplace_back(integer_of(field));
        break;
      case kBool:
      case kBools:
        attribute.numbers.emplace_back(integer_of(field) != 0);
        break;
      case kFloat:
      case kFloats:
        attribute.numbers.emplace_back(float_of(field));
        break;
      case kDouble:
      case kDoubles:
        attribute.numbers.emplace_back(double_of(field));
        break;
      case kScalar:
      case kScalars:
        attribute.numbers.push_back(read_scalar(bytes_of(field)));
        break;
      case kString:
        attribute = {.kind = Kind::kString, .text = std::string(bytes_of(field))};
        break;
      case kStrings:
        attribute = {.kind = Kind::kOther, .text = "a list of strings"};
        strings.push_back(bytes_of(field));
        break;
      case kVariable:
      case kVariables:
        slot.variables.push_back(bytes_of(field));
        break;
      default:
        break;
    }
  }
  expect(!slot.name.empty(), "an attribute has no name");
  if (!slot.variables.empty()) return op.inputs.push_back(std::move(slot));
  if (!strings.empty()) op.string_lists.push_back({slot.name, std::move(strings)});
  attribute.name = slot.name;
  op.attributes.push_back(std::move(attribute));
}

Slot read_slot(std::string_view message) {
  enum { kName = 1, kVariable };
  Slot slot;
  while (!message.empty()) {
    const Field field = next_field(message);
    if (field.number == kName) slot.name = bytes_of(field);
    if (field.number == kVariable) slot.variables.push_back(bytes_of(field));
  }
  expect(!slot.name.empty(), "a slot has no name");
  return slot;
}

OpDesc read_op(std::string_view message) {
  enum { kInput = 1, kOutput, kType, kAttribute };
  OpDesc op;
  while (!message.empty()) {
    const Field field = next_field(message);
    if (field.number == kInput) op.inputs.push_back(read_slot(bytes_of(field)));
    if (field.number == kOutput) op.outputs.push_back(read_slot(bytes_of(field)));
    if (field.number == kType) op.type = bytes_of(field);
    if (field.number == kAttribute) read_attribute(bytes_of(field), op);
  }
  expect(!op.type.empty(), "an operation has no type");
  return op;
}

void read_tensor_type(std::string_view message, VarDesc& variable) {
  enum { kTensor = 1, kLodLevel };
  while (!message.empty()) {
    const Field field = next_field(message);
    if (field.number == kTensor) variable.spec = read_tensor_desc(bytes_of(field));
    if (field.number == kLodLevel) variable.lod_level = integer_of(field);
  }
}

void read_variable_type(std::string_view message, VarDesc& variable) {
  enum { kKind = 1, kTensor = 3, kTensorArray };
  while (!message.empty()) {
    const Field field = next_field(message);
    if (field.number == kKind) variable.kind = integer_of(field);
    if (field.number == kTensor || field.number == kTensorArray) read_tensor_type(bytes_of(field), variable);
  }
}

VarDesc read_variable(std::string_view message) {
  enum { kName = 1, kType, kPersistable, kStopGradient = 6 };
  VarDesc variable;
  while (!message.empty()) {
    const Field field = next_field(message);
    if (field.number == kName) variable.name = bytes_of(field);
    if (field.number == kType) read_variable_type(bytes_of(field), variable);
    if (field.number == kPersistable) variable.persistable = integer_of(field) != 0;
    if (field.number == kStopGradient) variable.stop_gradient = integer_of(field) != 0;
  }
  return variable;
}

void count_entry(size_t& entries) {
  check(++entries <= kMaxLegacyEntries, "the program is too large", "it has more than ", kMaxLegacyEntries,
        " blocks, variables and operations");
}

BlockDesc read_block(std::string_view message, size_t& entries) {
  enum { kParent = 2, kVariable, kOp };
  BlockDesc block;
  for (count_entry(entries); !message.empty();) {
    const Field field = next_field(message);
    if (field.number == kParent) block.parent = integer_of(field);
    if (field.number == kVariable || field.number == kOp) count_entry(entries);
    if (field.number == kOp) block.ops.push_back(read_op(bytes_of(field)));
    if (field.number == kVariable) {
      const VarDesc variable = read_variable(bytes_of(field));
      block.variables.emplace(variable.name, variable);
    }
  }
  return block;
}

const Names& variables_in(const std::vector<Slot>& slots, std::string_view name) {
  static const Names kNone;
  const auto found = std::ranges::find(slots, name, &Slot::name);
  return found == slots.end() ? kNone : found->variables;
}

}  // namespace

const Names& OpDesc::input(std::string_view slot) const { return variables_in(inputs, slot); }
const Names& OpDesc::output(std::string_view slot) const { return variables_in(outputs, slot); }
const Names& OpDesc::strings(std::string_view attribute) const { return variables_in(string_lists, attribute); }

const Attribute* OpDesc::attribute(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

Scalar OpDesc::number(std::string_view name, const Scalar& otherwise) const {
  const Attribute* found = attribute(name);
  return found == nullptr || found->numbers.empty() ? otherwise : found->numbers[0];
}

// The key of the first block is a line feed. Its length follows, and then the key of its index, a backspace.
bool is_program_desc(std::string_view bytes) {
  return bytes.size() > 1 && bytes[0] == '\n' &&
         (static_cast<uint8_t>(bytes[1]) >= 0x80 || bytes.substr(2).starts_with('\b'));
}

ProgramDesc read_program_desc(std::string_view bytes) {
  constexpr uint64_t kBlock = 1;
  ProgramDesc program;
  size_t entries = 0;
  while (!bytes.empty()) {
    const std::optional<Field> field = take_field(bytes);
    check(field.has_value(), "the file is cut short or damaged", "a part of the program runs past its end");
    if (field->number != kBlock) continue;
    const int64_t index = std::ssize(program.blocks);
    const int64_t parent = program.blocks.emplace_back(read_block(bytes_of(*field), entries)).parent;
    expect(parent >= -1 && parent < index, "block ", index, " lies in block ", parent);
  }
  expect(!program.blocks.empty(), "it has no block");
  return program;
}

std::optional<DType> dtype_with_code(int64_t code) {
  const int64_t* found = std::ranges::find(kDTypeCodes, code);
  if (found == std::end(kDTypeCodes)) return std::nullopt;
  return static_cast<DType>(found - kDTypeCodes);
}

std::optional<Spec> read_tensor_desc(std::string_view bytes) {
  Shape shape;
  std::optional<DType> dtype;
  while (!bytes.empty()) {
    const std::optional<Field> field = take_field(bytes);
    if (!field || field->bytes) return std::nullopt;
    if (field->number == kDType) dtype = dtype_with_code(field->value);
    if (field->number == kSize) shape.push_back(std::max<int64_t>(field->value, -1));
    if (shape.size() > kMaxRank) return std::nullopt;
  }
  if (!dtype) return std::nullopt;
  return Spec{shape, *dtype};
}

std::string to_tensor_desc(const Spec& spec) {
  std::string bytes;
  append_varint_field(bytes, kDType, kDTypeCodes[static_cast<int>(spec.dtype)]);
  for (const Size size : spec.shape) append_varint_field(bytes, kSize, size.value());
  return bytes;
}

}  // namespace sampan::formats
