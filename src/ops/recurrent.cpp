#include "ops/recurrent.h"

#include <algorithm>

#include "graph/apply.h"
#include "ops/indexing.h"
#include "sampan/ops/activation.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/matmul.h"
#include "sampan/ops/movement.h"
#include "sampan/ops/ragged.h"

namespace sampan {
namespace {

using Kind = RecurrentCell::Kind;
constexpr const char* kName = "recurrent";

void check_shape(const char* name, const Tensor& x, const Shape& shape) {
  if (x.defined()) check(may_equal(x.shape(), shape), kName, name, " is ", x.shape(), " and must be ", shape);
}

Specs infer_recurrent(const Call& call) {
  const auto& [cell, reverse, all_cells] = call.attrs<Recurrent>();
  const Tensor &x = call.input(), &weight = call.input(Recurrent::kWeight), &extents = call.input(Recurrent::kExtents);
  const bool is_ragged = x.rank() == 2, is_lstm = cell.kind == Kind::kLstm;
  check(x.rank() == 3 || (is_ragged && extents.defined()), kName, "x is ", x.shape(),
        "; it needs three axes, or two and offsets");
  check(weight.rank() == 3 && (weight.size(0) == 1 || weight.size(0) == 2), kName, "the weight is ", weight.shape(),
        "; it needs a matrix for each of one or two directions");
  const Size directions = weight.size(0), units = weight.size(1), width = units * cell.gate_count();
  check_shape("the weight", weight, {directions, units, width});
  Shape shape = x.shape();
  shape.back() = directions * width;
  check_shape("x", x, shape);
  check(!extents.defined() || extents.rank() == 1, kName, "the lengths or offsets need one axis");
  const Size sequences = is_ragged ? extents.size(0) - 1 : x.size(1);
  check(!known_less(sequences, 0), kName, "the offsets are empty");
  if (!is_ragged) check_shape("the list of lengths", extents, {sequences});
  const Spec state{{directions, sequences, units}, x.dtype()};
  check_shape("the first hidden state", call.input(Recurrent::kHidden), state.shape);
  check_shape("the first cell", call.input(Recurrent::kCell), state.shape);
  check_shape("the inner weight", call.input(Recurrent::kInner), {directions, units * (is_lstm ? 3 : 1)});
  shape.back() = directions * units;
  const Spec steps{shape, x.dtype()};
  return is_lstm ? Specs{steps, state, all_cells ? steps : state} : Specs{steps, state};
}

Tensor activated(GateFunction function, const Tensor& x) {
  if (function == GateFunction::kIdentity) return x;
  if (function == GateFunction::kRelu) return relu(x);
  return function == GateFunction::kSigmoid ? sigmoid(x) : tanh(x);
}

// One direction of a layer. Its state is the hidden state, followed by an LSTM's cell.
class Direction {
 public:
  Direction(const Call& call, int index)
      : cell_(call.attrs<Recurrent>().cell), weight_(select(call.input(Recurrent::kWeight), 0, index)) {
    if (call.input(Recurrent::kInner).defined()) inner_ = select(call.input(Recurrent::kInner), 0, index);
  }

  Tensors step(const Tensor& x, const Tensors& state) const {
    if (cell_.kind == Kind::kSimple) return {activated(cell_.candidate, x + matmul(state[0], weight_))};
    if (cell_.kind == Kind::kLstm) return lstm_step(x + matmul(state[0], weight_), state[1]);
    return {gru_step(x, state[0])};
  }

 private:
  Tensor part(const Tensor& x, int position) const {
    return slice(x, -1, weight_.size(0) * position, weight_.size(0) * (position + 1));
  }
  Tensor gate(const Tensor& x, size_t which) const { return part(x, cell_.order[which]); }

  Tensors lstm_step(const Tensor& sums, const Tensor& before) const {
    const auto opened = [&](size_t which, int peephole, const Tensor& seen) {
      const Tensor sum = gate(sums, which);
      return activated(cell_.gate, inner_.defined() ? sum + seen * part(inner_, peephole) : sum);
    };
    const Tensor after =
        opened(0, 0, before) * activated(cell_.candidate, gate(sums, 2)) + opened(1, 1, before) * before;
    return {opened(3, 2, after) * activated(cell_.output, after), after};
  }

  Tensor gru_step(const Tensor& x, const Tensor& hidden) const {
    const auto opened = [&](size_t which) {
      return activated(cell_.gate, gate(x, which) + matmul(hidden, gate(weight_, which)));
    };
    const Tensor carried = cell_.kind == Kind::kGru ? opened(0) * linear(hidden, gate(weight_, 2), inner_)
                                                    : matmul(opened(0) * hidden, gate(weight_, 2));
    const Tensor candidate = activated(cell_.candidate, gate(x, 2) + carried);
    return cell_.update_keeps ? candidate + opened(1) * (hidden - candidate)
                              : hidden + opened(1) * (candidate - hidden);
  }

  RecurrentCell cell_;
  Tensor weight_;
  Tensor inner_;
};

// For each part of the state: its values at all steps, and its last.
struct History {
  Tensors steps;
  Tensors last;
};

History run_direction(const Call& call, int index, const Tensor& x, const Tensor& lengths) {
  const auto& attributes = call.attrs<Recurrent>();
  const Direction direction(call, index);
  const Shape shape{x.size(1), call.input(Recurrent::kWeight).size(1)};
  Tensors state;
  for (int part = 0; part < (attributes.cell.kind == Kind::kLstm ? 2 : 1); ++part) {
    const Tensor& first = call.input(Recurrent::kHidden + part);
    state.push_back(first.defined() ? select(first, 0, index) : zeros(shape, x.dtype()));
  }
  const auto count = static_cast<int>(x.dim(0));
  std::vector<Tensors> steps(static_cast<size_t>(state.size()), Tensors(count));
  for (int taken = 0; taken < count; ++taken) {
    const int time = attributes.reverse != (index == 1) ? count - 1 - taken : taken;
    const Tensor within = lengths.defined() ? unsqueeze(lengths > time, {1}) : Tensor();
    const Tensors next = direction.step(select(x, 0, time), state);
    for (int part = 0; part < state.size(); ++part) {
      steps[static_cast<size_t>(part)][time] = within.defined() ? where(within, next[part], 0) : next[part];
      state[part] = within.defined() ? where(within, next[part], state[part]) : next[part];
    }
  }
  History history{.last = state};
  for (const Tensors& part : steps) {
    history.steps.push_back(count > 0 ? stack(part) : zeros({0, shape[0], shape[1]}, x.dtype()));
  }
  return history;
}

Tensors recurrent_body(const Call& call) {
  const Tensor& extents = call.input(Recurrent::kExtents);
  const bool is_ragged = call.input().rank() == 2;
  const Tensor x = is_ragged ? swap_axes(pad_sequences({call.input(), extents}, zeros({})), 0, 1) : call.input();
  const Tensor lengths = is_ragged ? lengths_of_offsets(extents) : extents;
  const auto directions = static_cast<int>(call.input(Recurrent::kWeight).dim(0));
  const Size width = x.size(2) / directions;
  std::vector<History> histories;
  for (int i = 0; i < directions; ++i) {
    histories.push_back(run_direction(call, i, slice(x, 2, width * i, width * (i + 1)), lengths));
  }
  const auto joined = [&](int part, bool all_steps) {
    Tensors parts;
    for (const History& history : histories) parts.push_back((all_steps ? history.steps : history.last)[part]);
    if (!all_steps) return stack(parts);
    return is_ragged ? unpad_sequences(swap_axes(concat(parts, 2), 0, 1), lengths).values : concat(parts, 2);
  };
  Tensors results{joined(0, true), joined(0, false)};
  if (histories[0].last.size() == 2) results.push_back(joined(1, call.attrs<Recurrent>().all_cells));
  return results;
}

}  // namespace

const Op kRecurrent{.name = kName, .infer = infer_recurrent, .body = recurrent_body};

Tensors recurrent(const Tensor& x, const RecurrentLayer& layer, const Tensor& extents) {
  const RecurrentCell& cell = layer.cell;
  const auto* order = cell.order.begin();
  check_type(is_floating(x.dtype()), kName, "x is ", x.dtype(), ", but needs floats");
  check(std::is_permutation(order, order + cell.gate_count(), RecurrentCell().order.begin()), kName,
        "the order must name each gate once");
  check(layer.weight.defined(), kName, "the weight is missing");
  check(cell.kind == Kind::kLstm || (!layer.first_cell.defined() && !layer.all_cells), kName, "only an LSTM has cells");
  check(cell.kind == Kind::kLstm || cell.kind == Kind::kGru || !layer.inner.defined(), kName,
        "this kind of cell has no inner weight");
  Tensors inputs{x};
  for (const Tensor& input : {layer.weight, layer.inner, layer.first_hidden, layer.first_cell}) {
    inputs.push_back(input.defined() ? cast(input, x.dtype()) : input);
  }
  inputs.push_back(extents.defined() ? as_index(kName, extents) : extents);
  return apply_all(kRecurrent, inputs, Recurrent{cell, layer.reverse, layer.all_cells});
}

}  // namespace sampan
