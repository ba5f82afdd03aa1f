#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "formats/offsets.h"
#include "formats/program.h"

// A rule turns one Paddle operation into calls of public ops, which a capture records.
namespace sampan::formats {

inline constexpr int64_t kMaxListLength = 1 << 16;

// A tensor or a list of them.
struct ImportedValue {
  Tensors tensors;
  bool is_list = false;
  bool is_parameter = false;
};

// What a rule is told. Each accessor refuses an operand or attribute that is missing or of another kind.
class Use {
 public:
  // An absent operand is null.
  Use(const Operation& operation, std::vector<const ImportedValue*> operands, Offsets& offsets)
      : operation_(operation), operands_(std::move(operands)), offsets_(offsets) {}

  int operand_count() const { return static_cast<int>(operands_.size()); }
  bool has(int index) const { return index < operand_count() && operands_[static_cast<size_t>(index)] != nullptr; }
  const Tensor& input(int index = 0) const;
  // Undefined if it is absent.
  Tensor optional_input(int index) const { return has(index) ? input(index) : Tensor(); }
  const Tensors& list(int index = 0) const;
  Offsets& offsets() const { return offsets_; }
  // Hands the operands' offsets on to the results that the rule gave none.
  void share_offsets(const Tensors& results) const;

  // Operands that hold what the API takes as arguments. Sizes may be computed as the model runs.
  Shape sizes(int index) const;
  Size size(int index) const;
  Ints integers(int index) const { return sampan::integers(sizes(index)); }
  int64_t integer(int index) const { return size(index).value(); }
  Scalar number(int index) const { return item(constant(index, input(index).dtype())); }
  // With data. It must not depend on the model's inputs.
  Tensor constant(int index, DType dtype) const;
  // The number, if the operand is one that the program spells out.
  std::optional<Scalar> literal(int index) const;
  // As a 0-d tensor.
  Tensor scalar(int index, DType dtype) const;

  bool has(std::string_view attribute) const { return find(attribute) != nullptr; }
  const std::vector<Scalar>& numbers(std::string_view attribute) const;
  Scalar number(std::string_view attribute) const;
  double real(std::string_view attribute) const { return number(attribute).real(); }
  int64_t integer(std::string_view attribute) const { return number(attribute).integer(); }
  // False if it is missing.
  bool flag(std::string_view attribute) const { return has(attribute) && real(attribute) != 0; }
  Ints integers(std::string_view attribute) const;
  std::string_view string(std::string_view attribute) const;
  // The position of a string attribute among the names.
  int choice(std::string_view attribute, std::initializer_list<std::string_view> names) const;
  // The attribute "dtype", or `unset` where it says "as the input".
  DType dtype(std::optional<DType> unset = std::nullopt) const;
  bool is_channels_last() const { return has("data_format") && string("data_format").ends_with('C'); }

  // Refuses a form of the operation that the rule does not cover.
  void require(bool holds, std::string_view what) const;

 private:
  const Attribute* find(std::string_view attribute) const;
  const Attribute& get(std::string_view attribute) const;
  const ImportedValue& operand(int index) const;

  const Operation& operation_;
  std::vector<const ImportedValue*> operands_;
  Offsets& offsets_;
};

struct ImportRule {
  using Unary = Tensor (*)(const Tensor&);
  using Binary = Tensor (*)(const Operand&, const Operand&);
  using OneResult = Tensor (*)(const Use&);
  // The elements of a list, or the leading results, of which a list takes all the rest.
  using Results = Tensors (*)(const Use&);

  constexpr ImportRule(std::string_view name, Unary function) : name(name), function(function) {}
  constexpr ImportRule(std::string_view name, Binary function) : name(name), function(function) {}
  constexpr ImportRule(std::string_view name, OneResult function) : name(name), function(function) {}
  constexpr ImportRule(std::string_view name, Results function) : name(name), function(function) {}

  Tensors operator()(const Use& op) const;

  // Without the underscore of an in-place operation.
  std::string_view name;
  std::variant<Unary, Binary, OneResult, Results> function;
};

// Between Paddle's stand-in for a variable that has no value, and the undefined tensor that control flow takes for one.
Tensor unless_placeholder(const Tensor& x);
Tensor or_placeholder(const Tensor& x);

// One for each import_*.cpp.
std::span<const ImportRule> creation_imports();
std::span<const ImportRule> detection_imports();
std::span<const ImportRule> flow_imports();
std::span<const ImportRule> image_imports();
std::span<const ImportRule> indexing_imports();
std::span<const ImportRule> legacy_imports();
std::span<const ImportRule> linalg_imports();
std::span<const ImportRule> math_imports();
std::span<const ImportRule> matrix_imports();
std::span<const ImportRule> movement_imports();
std::span<const ImportRule> network_imports();
std::span<const ImportRule> quantization_imports();
std::span<const ImportRule> recurrent_imports();
std::span<const ImportRule> reduction_imports();
std::span<const ImportRule> sequence_imports();
std::span<const ImportRule> signal_imports();

}  // namespace sampan::formats
