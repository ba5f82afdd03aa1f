#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/legacy_rule.h"

// Turns a legacy program, whose ops write named variables, into a Program, whose values are each defined once.
namespace sampan::formats {

bool is_translatable(std::string_view type);
// What Paddle 3 calls an op. One that it lacks, or that is unknown, keeps its name.
std::string_view current_name(std::string_view type);
// All its ops must be translatable.
Program translate(const ProgramDesc& desc);
// The same with its inputs and outputs alone.
Program interface_of(const ProgramDesc& desc);
// Numbered from 1, with no tensors yet.
std::vector<Parameter> parameters_of(const ProgramDesc& desc);

class Translator {
 public:
  // The value that each variable holds.
  using Variables = std::unordered_map<std::string_view, ValueNumber>;

  Translator(const ProgramDesc& desc, const std::vector<Parameter>& parameters);

  const ProgramDesc& desc() const { return desc_; }
  // The operations of a block, which reads and changes `variables`. Each block may be translated once.
  std::vector<Operation> translate(int64_t block);

  Variables& variables() { return variables_; }
  // Refuses a variable that nothing has written.
  ValueNumber read(std::string_view variable) const;
  // As the current block sees it. Null if there is none.
  const VarDesc* declaration(std::string_view variable) const;
  // Of the first of the variables.
  std::optional<Spec> declared_spec(const Names& variables) const;

  ValueNumber new_value() { return ++last_value_; }
  // These append to the current block. The second gives the operation one result.
  void emit(Operation operation) { operations_.push_back(std::move(operation)); }
  ValueNumber emit(std::string name, std::vector<ValueNumber> operands, std::vector<Attribute> attributes = {});
  ValueNumber constant(std::vector<Scalar> numbers);
  ValueNumber list(const Names& variables);
  // An item of `LegacyRule::operands`.
  ValueNumber operand(const OpDesc& op, std::string_view item);

 private:
  friend Program interface_of(const ProgramDesc& desc);

  void add_inputs();
  void add_output(const OpDesc& op, ValueNumber value);
  void add(const OpDesc& op);
  void emit_with_results(Operation operation, const OpDesc& op, std::string_view results);
  void bind(std::string_view variable, ValueNumber value, bool keeps_declared_axis);

  const ProgramDesc& desc_;
  Variables variables_;
  ValueNumber last_value_ = kAbsent;
  std::vector<bool> translated_;
  std::vector<Operation> operations_;
  int64_t block_ = 0;
  int depth_ = 0;
};

// Null if it is missing.
Attribute* find_attribute(Operation& operation, std::string_view name);
// Adds the attribute, or replaces the one of its name.
void set_attribute(Operation& operation, Attribute attribute);

}  // namespace sampan::formats
