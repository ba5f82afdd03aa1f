#include "formats/importer.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "formats/import_rule.h"
#include "graph/capture.h"

namespace sampan::formats {
namespace {

const ImportRule* rule_for(std::string_view name) {
  static const auto kRules = [] {
    std::unordered_map<std::string_view, const ImportRule*> rules;
    for (const auto table : {creation_imports, detection_imports, image_imports, indexing_imports, legacy_imports,
                             math_imports, matrix_imports, movement_imports, network_imports, quantization_imports,
                             recurrent_imports, reduction_imports, sequence_imports, signal_imports}) {
      for (const ImportRule& rule : table()) rules.emplace(rule.name, &rule);
    }
    return rules;
  }();
  if (name.ends_with('_')) name.remove_suffix(1);
  const auto found = kRules.find(name);
  return found == kRules.end() ? nullptr : found->second;
}

// Whether the first operand stands for the first result from then on. Batch norm writes to other operands.
bool writes_first_operand(const Operation& operation) {
  return operation.name.ends_with('_') && !operation.name.ends_with("batch_norm_") && operation.name != "share_data_";
}

class Importer {
 public:
  explicit Importer(const std::vector<Parameter>& parameters) {
    model_.parameters = parameters;
    for (const Parameter& parameter : parameters) {
      define(parameter.number, {.tensors = {parameter.tensor}, .is_parameter = true});
    }
  }

  void add(const Operation& operation) {
    const Use op(operation, operands_of(operation), offsets_);
    if (operation.name == "fetch") return add_output(op);
    check(!operation.results.empty(), operation.name, "it has no result");
    const Tensors results = operation.name == "data" ? Tensors{add_input(op)} : (*rule_for(operation.name))(op);
    op.share_offsets(results);
    if (operation.results[0].is_list) return define_lists(operation.results, results);
    for (int i = 0; i < std::min<int64_t>(results.size(), std::ssize(operation.results)); ++i) {
      const Result& result = operation.results[static_cast<size_t>(i)];
      if (result.is_list) return define(result.number, {.tensors = {&results[i], results.end()}, .is_list = true});
      if (results[i].defined()) define(result.number, {.tensors = {results[i]}});
    }
    if (writes_first_operand(operation) && op.has(0) && !results.empty()) {
      values_[operation.operands[0]] = {.tensors = {results[0]}};
    }
  }

  Model finish() {
    check(!outputs_.empty(), "fetch", "the program has no output");
    Tensors outputs;
    for (const auto& [column, output] : outputs_) {
      model_.output_names.push_back(output.first);
      outputs.push_back(output.second);
    }
    model_.graph = offsets_.finish(capture_, outputs, model_);
    return std::move(model_);
  }

 private:
  std::vector<const ImportedValue*> operands_of(const Operation& operation) const {
    std::vector<const ImportedValue*> operands;
    for (const ValueNumber number : operation.operands) {
      const auto found = values_.find(number);
      check(number == kAbsent || found != values_.end(), operation.name, "it reads value ", number,
            ", which nothing before it computes");
      operands.push_back(number == kAbsent ? nullptr : &found->second);
    }
    return operands;
  }

  void define(ValueNumber number, ImportedValue value) {
    check(values_.emplace(number, std::move(value)).second, "the program is damaged", "value ", number,
          " is defined twice");
  }

  // Each result that is no list takes one tensor, and the lists share the rest equally.
  void define_lists(const std::vector<Result>& results, const Tensors& tensors) {
    const int64_t lists = std::ranges::count_if(results, &Result::is_list);
    const int64_t shared = tensors.size() - (std::ssize(results) - lists);
    check(shared >= 0 && shared % lists == 0, "the program is damaged", "an operation has results of other kinds");
    const Tensor* next = tensors.begin();
    for (const Result& result : results) {
      const Tensor* first = std::exchange(next, next + (result.is_list ? shared / lists : 1));
      define(result.number, {.tensors = Tensors(first, next), .is_list = result.is_list});
    }
  }

  Tensor add_input(const Use& op) {
    const std::string_view name = model_.input_names.emplace_back(op.string("name"));
    check(seen_input_names_.emplace(name).second, "data", "two inputs are named ", name);
    Spec spec{op.integers("shape"), op.dtype()};
    check(spec.shape.size() <= kMaxRank, "data", "input ", name, " has more than ", kMaxRank, " axes");
    for (Size& size : spec.shape) {
      if (size.value() < 0) size = Size::unknown();
    }
    return offsets_.add_input(capture_, spec, op.has("lod_level") ? op.integer("lod_level") : 0);
  }

  void add_output(const Use& op) {
    const bool is_new = outputs_.try_emplace(op.integer("col"), op.string("name"), op.input()).second;
    check(is_new, "fetch", "two outputs have the position ", op.integer("col"));
  }

  Capture capture_;
  Model model_;
  Offsets offsets_;
  std::unordered_map<ValueNumber, ImportedValue> values_;
  std::set<std::string> seen_input_names_;
  std::map<int64_t, std::pair<std::string, Tensor>> outputs_;
};

}  // namespace

bool is_importable(std::string_view name) { return name == "data" || name == "fetch" || rule_for(name) != nullptr; }

void check_importable(const Program& program, const std::string& path) {
  std::set<std::string_view> unknown;
  for (const Operation& operation : program.operations) {
    const std::string_view name = operation.name;
    if (!is_importable(name)) unknown.insert(name);
  }
  if (unknown.empty()) return;
  std::string names;
  for (const std::string_view name : unknown) {
    names += text(names.empty() ? "" : ", ", name, name == "if" || name == "while" ? " (control flow)" : "");
  }
  fail(ErrorKind::kNotImplemented, path, "it uses operations that are not supported: ", names);
}

Model import_program(const Program& program, const std::string& path) {
  check_importable(program, path);
  std::string place;
  try {
    Importer importer(program.parameters);
    for (size_t i = 0; i < program.operations.size(); ++i) {
      place = text(" (in operation ", i, ", ", program.operations[i].name, ")");
      importer.add(program.operations[i]);
    }
    place.clear();
    return importer.finish();
  } catch (const Error& error) {
    const bool is_fault_of_file = error.kind() != ErrorKind::kNotImplemented && error.kind() != ErrorKind::kMemory;
    fail(is_fault_of_file ? ErrorKind::kValue : error.kind(), path, error.what(), place);
  }
}

}  // namespace sampan::formats
