#pragma once

#include <set>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "sampan/ops/ragged.h"

namespace sampan {
class Capture;
struct Graph;
}  // namespace sampan

// NOTE [Ragged data]
// Paddle cuts the rows of a tensor into sequences by levels of offsets, its LoD. Here each level is a 1-D int64 tensor
// of its own that starts at 0. The last level counts rows, and each other one the sequences of the next. A model's
// graph takes and gives the levels after its named inputs and outputs, and no op knows that they belong together.
namespace sampan::formats {

struct Model;
using Lod = std::vector<std::vector<int64_t>>;

inline constexpr int kMaxOffsetLevels = 8;

// The levels that go with the tensors of one import.
class Offsets {
 public:
  void attach(const Tensor& x, Tensors levels);
  bool has(const Tensor& x) const { return !carried_by(x).empty(); }
  // For an operation that needs them: it is an error if x has none, and the model's caller has to give them.
  Tensors of(const Tensor& x);
  // For handing them on. There may be none.
  Tensors carried_by(const Tensor& x) const;
  // A new result that was not attached takes those of the first operand that may have as many rows.
  void share(std::span<const Tensor> operands, std::span<const Tensor> results);

  // In place of the capture's own. They add the levels to the graph's inputs and outputs, and count them in the model.
  Tensor add_input(Capture& capture, const Spec& spec, int64_t level_count);
  Graph finish(Capture& capture, const Tensors& outputs, Model& model) const;

 private:
  struct Entry {
    // Held so that no other tensor gets its address.
    Tensor values;
    Tensors levels;
  };
  std::unordered_map<const TensorHeader*, Entry> levels_;
  std::set<const TensorHeader*> needed_;
  std::vector<Tensors> input_levels_;
};

// The inputs of the model's graph. `lods` is empty or has an item for each input, and is checked.
Tensors with_offsets(std::string_view caller, const Model& model, Tensors inputs, const std::vector<Lod>& lods);
// Leaves the named ones among the outputs of the model's graph, and returns the offsets of each.
std::vector<Lod> take_offsets(const Model& model, Tensors& outputs);
// For a caller that has no way to give or take offsets. Refuses a model that needs some.
void remove_offsets(std::string_view caller, Model& model);

}  // namespace sampan::formats
