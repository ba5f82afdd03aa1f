#include "formats/offsets.h"

#include <algorithm>

#include "formats/model.h"
#include "graph/capture.h"
#include "ops/ragged.h"

namespace sampan::formats {
namespace {

bool fits(const Lod& lod, const Tensor& x) {
  if (x.rank() == 0) return false;
  int64_t count = x.dim(0);
  for (auto level = lod.rbegin(); level != lod.rend(); ++level) {
    if (!offsets_fit(*level, count)) return false;
    count = std::ssize(*level) - 1;
  }
  return true;
}

// Stands for a level that is only handed on, and that the caller left out.
Tensor no_level() { return empty({0}, DType::kInt64); }

}  // namespace

void Offsets::attach(const Tensor& x, Tensors levels) {
  check(levels.size() <= kMaxOffsetLevels, "offsets", "a tensor may have ", kMaxOffsetLevels, " levels of them");
  levels_[x.header()] = {x, std::move(levels)};
}

Tensors Offsets::carried_by(const Tensor& x) const {
  const auto found = levels_.find(x.header());
  return found != levels_.end() ? found->second.levels : Tensors();
}

Tensors Offsets::of(const Tensor& x) {
  check(has(x), "offsets", "the operand of shape ", x.shape(), " must be ragged, and has no offsets (LoD)");
  Tensors levels = carried_by(x);
  for (const Tensor& level : levels) needed_.insert(level.header());
  return levels;
}

void Offsets::share(std::span<const Tensor> operands, std::span<const Tensor> results) {
  for (const Tensor& result : results) {
    if (!result.defined() || result.rank() == 0 || result.has_data() || levels_.contains(result.header())) continue;
    const auto source = std::ranges::find_if(
        operands, [&](const Tensor& x) { return has(x) && x.rank() > 0 && may_equal(x.size(0), result.size(0)); });
    attach(result, source != operands.end() ? carried_by(*source) : Tensors());
  }
}

Tensor Offsets::add_input(Capture& capture, const Spec& spec, int64_t level_count) {
  Tensor x = capture.add_input(spec);
  Tensors& levels = input_levels_.emplace_back();
  while (levels.size() < std::min<int64_t>(level_count, kMaxOffsetLevels + 1)) {
    levels.push_back(capture.add_input({{Size::unknown()}, DType::kInt64}));
  }
  attach(x, levels);
  return x;
}

Graph Offsets::finish(Capture& capture, const Tensors& outputs, Model& model) const {
  Tensors all_outputs = outputs;
  for (const Tensor& output : outputs) {
    const Tensors levels = carried_by(output);
    model.output_levels.push_back(levels.size());
    all_outputs.append(levels.begin(), levels.end());
  }
  std::vector<ValueId> level_inputs;
  for (const Tensors& levels : input_levels_) {
    model.input_levels.push_back(levels.size());
    model.needs_offsets.push_back(!levels.empty() && needed_.contains(levels.back().header()));
    for (const Tensor& level : levels) level_inputs.push_back(capture.value_of(level));
  }
  Graph graph = capture.finish(all_outputs);
  std::erase_if(graph.inputs, [&](ValueId input) { return std::ranges::binary_search(level_inputs, input); });
  graph.inputs.insert(graph.inputs.end(), level_inputs.begin(), level_inputs.end());
  return graph;
}

Tensors with_offsets(std::string_view caller, const Model& model, Tensors inputs, const std::vector<Lod>& lods) {
  const size_t count = model.input_names.size();
  check(lods.empty() || lods.size() == count, caller, "the model takes ", count, " inputs and got offsets for ",
        lods.size());
  for (size_t i = 0; i < model.input_levels.size(); ++i) {
    const std::string& name = model.input_names[i];
    const int levels = model.input_levels[i];
    if (lods.empty() || lods[i].empty()) {
      check(!model.needs_offsets[i], caller, "input ", name, " holds sequences, and its offsets (LoD) were not set");
      for (int level = 0; level < levels; ++level) inputs.push_back(no_level());
      continue;
    }
    check(std::ssize(lods[i]) == levels, caller, "input ", name, " has ", lods[i].size(),
          " levels of offsets (LoD) and the model takes ", levels);
    const Tensor x = inputs[static_cast<int>(i)];
    check(fits(lods[i], x), caller, "the offsets (LoD) of input ", name, " do not fit its shape ", x.shape(),
          ": a level starts at 0, never falls, and ends at the number of rows, or of sequences in the next level");
    for (const std::vector<int64_t>& level : lods[i]) inputs.push_back(from_vector(level, {level.size()}));
  }
  return inputs;
}

std::vector<Lod> take_offsets(const Model& model, Tensors& outputs) {
  const auto count = static_cast<int>(model.output_names.size());
  std::vector<Lod> lods(model.output_names.size());
  int next = count;
  for (size_t i = 0; i < model.output_levels.size(); ++i) {
    for (int level = 0; level < model.output_levels[i]; ++level) lods[i].push_back(to_vector<int64_t>(outputs[next++]));
    // Sharing goes by sizes that are not known yet, so it can hand offsets to a tensor that has other rows.
    if (!fits(lods[i], outputs[static_cast<int>(i)])) lods[i].clear();
  }
  outputs = Tensors(outputs.begin(), outputs.begin() + count);
  return lods;
}

void remove_offsets(std::string_view caller, Model& model) {
  for (size_t i = 0; i < model.needs_offsets.size(); ++i) {
    if (!model.needs_offsets[i]) continue;
    fail(ErrorKind::kNotImplemented, caller, "input ", model.input_names[i],
         " holds sequences with offsets (LoD), which only a predictor takes");
  }
  Graph& graph = model.graph;
  for (; graph.inputs.size() > model.input_names.size(); graph.inputs.pop_back()) {
    graph.constants.push_back({graph.inputs.back(), no_level()});
  }
  graph.outputs.resize(model.output_names.size());
  remove_dead_nodes(graph);
  model.input_levels = model.output_levels = {};
}

}  // namespace sampan::formats
