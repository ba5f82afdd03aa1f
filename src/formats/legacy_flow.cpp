// The legacy forms of control flow and tensor arrays.
#include <set>

#include "formats/translator.h"

namespace sampan::formats {
namespace {

// The variables that a block and the blocks within it write.
std::set<std::string_view> written_in(const ProgramDesc& desc, int64_t first) {
  std::set<std::string_view> names;
  std::set<int64_t> seen;
  for (std::vector<int64_t> pending{first}; !pending.empty();) {
    const int64_t block = pending.back();
    pending.pop_back();
    if (block < 0 || block >= std::ssize(desc.blocks) || !seen.insert(block).second) continue;
    for (const OpDesc& op : desc.blocks[static_cast<size_t>(block)].ops) {
      for (const Slot& slot : op.outputs) {
        // In inference batch norm leaves its statistics as they are.
        if (slot.name == "MeanOut" || slot.name == "VarianceOut") continue;
        names.insert(slot.variables.begin(), slot.variables.end());
      }
      pending.push_back(op.number("sub_block", -1).integer());
    }
  }
  return names;
}

// A block sees the variables around it. Those that it writes become results of its operation.
class SubBlock {
 public:
  SubBlock(Translator& translator, const OpDesc& op)
      : translator_(translator), index_(op.number("sub_block", -1).integer()) {
    for (const std::string_view name : written_in(translator.desc(), index_)) {
      const bool is_local = translator.desc().blocks[static_cast<size_t>(index_)].variables.contains(name);
      (is_local || translator.declaration(name) == nullptr ? locals_ : carried_).push_back(name);
    }
  }

  // Absent for a variable that has no value yet.
  std::vector<ValueNumber> carried_values() const { return values_of(carried_); }

  // Gives each carried variable a new value.
  std::vector<Result> renew() const {
    std::vector<Result> results;
    for (const std::string_view name : carried_) {
      Result& result = results.emplace_back();
      translator_.variables()[name] = result.number = translator_.new_value();
      if (const std::optional<Spec>& declared = translator_.declaration(name)->spec) result.specs = {*declared};
    }
    return results;
  }

  // It yields the variables in `first`, and then the carried ones.
  Block translate(std::vector<Result> arguments, Names first) const {
    const std::vector<ValueNumber> shadowed = values_of(locals_);
    first.insert(first.end(), carried_.begin(), carried_.end());
    Block block{std::move(arguments), translator_.translate(index_), values_of(first)};
    for (size_t i = 0; i < locals_.size(); ++i) {
      translator_.variables().erase(locals_[i]);
      if (shadowed[i] != kAbsent) translator_.variables()[locals_[i]] = shadowed[i];
    }
    return block;
  }

 private:
  std::vector<ValueNumber> values_of(const Names& names) const {
    std::vector<ValueNumber> values;
    for (const std::string_view name : names) {
      values.push_back(translator_.variables().contains(name) ? translator_.read(name) : kAbsent);
    }
    return values;
  }

  Translator& translator_;
  int64_t index_;
  Names carried_;
  Names locals_;
};

void conditional_block(Translator& translator, const OpDesc& op, Operation& operation) {
  if (op.number("is_scalar_condition").integer() == 0) {
    fail(ErrorKind::kNotImplemented, op.type, "a condition on the number of rows is not supported");
  }
  const SubBlock then(translator, op);
  Block otherwise{{}, {}, then.carried_values()};
  std::vector<Block> blocks;
  blocks.push_back(then.translate({}, {}));
  blocks.push_back(std::move(otherwise));
  translator.emit({"if", operation.operands, {}, then.renew(), std::move(blocks)});
}

void while_block(Translator& translator, const OpDesc& op, Operation& operation) {
  const SubBlock body(translator, op);
  for (const ValueNumber value : body.carried_values()) operation.operands.push_back(value);
  std::vector<Block> blocks;
  blocks.push_back(body.translate(body.renew(), op.input("Condition")));
  translator.emit({"while", operation.operands, {}, body.renew(), std::move(blocks)});
}

// The output that the mask does not choose keeps its value.
void select_output(Translator& translator, const OpDesc& op, Operation& operation) {
  const Names& outputs = op.output("Out");
  if (outputs.size() != 2) fail(ErrorKind::kNotImplemented, op.type, "a choice among more than two is not supported");
  const ValueNumber mask = operation.operands[0], x = operation.operands[1];
  for (size_t i = 0; i < 2; ++i) {
    const ValueNumber old = translator.variables().contains(outputs[i]) ? translator.read(outputs[i]) : x;
    translator.variables()[outputs[i]] = translator.emit("select_input", {mask, i == 0 ? x : old, i == 0 ? old : x});
  }
}

void write_to_array(Translator& translator, const OpDesc& op, Operation& operation) {
  check(op.output("Out").size() == 1, op.type, "it needs one array");
  operation.operands.insert(operation.operands.begin(), translator.read(op.output("Out")[0]));
}

constexpr LegacyRule kRules[] = {
    {"conditional_block", kByFunction, "Cond", "", "", conditional_block},
    {"conditional_block_infer", kByFunction, "Cond", "", "", conditional_block},
    {"while", kByFunction, "Condition", "", "", while_block},
    {"select_input", "", "Mask X*"},
    {"select_output", kByFunction, "Mask X", "", "", select_output},
    {"increment", "", "X", "Out", "value<step=1"},
    {"is_empty", "", "X", "Out+"},
    {"print", "", "In"},
    {"assert", "", "Cond", ""},

    {"write_to_array", "array_write", "X I", "Out", "", write_to_array},
    {"read_from_array", "array_read", "X I"},
    {"lod_array_length", "array_length"},
    {"tensor_array_to_tensor", "array_to_tensor", "X", "Out OutIndex", "axis=0"},
};

}  // namespace

std::span<const LegacyRule> legacy_flow() { return kRules; }

}  // namespace sampan::formats
