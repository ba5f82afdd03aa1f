#include "formats/legacy_sizes.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "formats/translator.h"

namespace sampan::formats {
namespace {

constexpr int64_t kMostChannels = 4;

// The batch size, and the sizes of an image or a sequence, unless the exporter left one of those open.
bool open_sizes(std::vector<Scalar>& shape) {
  if (shape.size() < 2) return false;
  const std::vector<Scalar> declared = shape;
  shape[0] = -1;
  if (shape.size() > 2 && std::count(shape.begin() + 1, shape.end(), -1) == 0) {
    std::ranges::replace_if(
        shape, [](const Scalar& size) { return size.integer() > kMostChannels; }, -1);
  }
  return shape != declared;
}

}  // namespace

bool open_input_sizes(Program& program) {
  bool opened = false;
  for (Operation& operation : program.operations) {
    Attribute* shape = operation.name == "data" ? find_attribute(operation, "shape") : nullptr;
    if (shape != nullptr) opened |= open_sizes(shape->numbers);
  }
  return opened;
}

bool suits_any_image(const Program& program) {
  constexpr std::string_view kSized[] = {"reshape", "squeeze", "slice", "expand", "tile",
                                         "_interp", "arange",  "if",    "while"};
  std::unordered_set<ValueNumber> parameters;
  for (const Parameter& parameter : program.parameters) parameters.insert(parameter.number);
  const auto holds_sizes = [&](const Operation& operation) {
    return (operation.operands.empty() || !parameters.contains(operation.operands[0])) &&
           std::ranges::any_of(kSized, [&](std::string_view name) { return operation.name.ends_with(name); });
  };
  return std::ranges::count(program.operations, "conv2d", &Operation::name) > 0 &&
         std::ranges::none_of(program.operations, holds_sizes);
}

void mark_unsure_squeezes(Program& program) {
  std::unordered_map<ValueNumber, const Attribute*> lists;
  for (Operation& operation : program.operations) {
    if (operation.name == "full_int_array" && !operation.results.empty()) {
      lists[operation.results[0].number] = find_attribute(operation, "value");
    }
    const Attribute* axes =
        operation.name == "squeeze" && operation.operands.size() == 2 ? lists[operation.operands[1]] : nullptr;
    if (axes != nullptr) set_attribute(operation, {"unsure_axes", Attribute::Kind::kIntArray, axes->numbers});
  }
}

std::vector<std::optional<Ints>> defer_squeezes(Program& program) {
  std::unordered_map<ValueNumber, Operation*> squeezes;
  std::map<int64_t, std::optional<Ints>> axes_by_column;
  for (Operation& operation : program.operations) {
    const Attribute* column = operation.name == "fetch" ? find_attribute(operation, "col") : nullptr;
    const bool is_output = column != nullptr && !column->numbers.empty();
    if (operation.operands.empty() || (operation.results.empty() && !is_output)) continue;
    if (operation.name == "squeeze" && find_attribute(operation, "unsure_axes"))
      squeezes[operation.results[0].number] = &operation;
    if (operation.name != "assign" && !is_output) continue;
    std::optional<Ints>* axes = is_output ? &axes_by_column[column->numbers[0].integer()] : nullptr;
    const auto found = squeezes.find(operation.operands[0]);
    if (found == squeezes.end()) continue;
    Operation* squeeze = found->second;
    if (axes == nullptr) {
      squeezes[operation.results[0].number] = squeeze;
    } else {
      Ints& listed = axes->emplace();
      for (const Scalar& axis : find_attribute(*squeeze, "unsure_axes")->numbers) listed.push_back(axis.integer());
      operation.operands[0] = squeeze->operands[0];
    }
  }
  std::vector<std::optional<Ints>> axes;
  for (const auto& [column, listed] : axes_by_column) axes.push_back(listed);
  return axes;
}

}  // namespace sampan::formats
