#pragma once

#include <array>

#include "sampan/tensor.h"

namespace sampan {

enum class GateFunction { kIdentity, kSigmoid, kTanh, kRelu };

// One step of a recurrent layer. Each gate's argument is its part of x + hidden weight.
struct RecurrentCell {
  enum class Kind {
    // The state is the candidate.
    kSimple,
    // Gates: input, forget, candidate, output.
    kLstm,
    // Gates: reset, update, candidate. The reset gate scales the candidate's part of hidden weight.
    kGru,
    // The same, but it scales the hidden state before that product.
    kGruResetFirst,
  };
  Kind kind = Kind::kSimple;
  // Where each gate lies along the last axis of x and of the weight.
  std::array<int, 4> order{0, 1, 2, 3};
  GateFunction gate = GateFunction::kSigmoid;
  GateFunction candidate = GateFunction::kTanh;
  // From an LSTM's cell to its hidden state.
  GateFunction output = GateFunction::kTanh;
  // Whether a GRU's update gate is the share of the old state, or else that of the candidate.
  bool update_keeps = true;

  int gate_count() const { return kind == Kind::kSimple ? 1 : (kind == Kind::kLstm ? 4 : 3); }
};

// All but the weight may be absent. Of two directions, the second runs the other way.
struct RecurrentLayer {
  RecurrentCell cell;
  // [directions, units, gates * units]
  Tensor weight;
  // [directions, 3 * units]: an LSTM's peepholes, from its cell to the input, forget and output gates.
  // [directions, units]: the bias that a kGru adds before its reset gate.
  Tensor inner{};
  // [directions, sequences, units]
  Tensor first_hidden{};
  Tensor first_cell{};
  bool reverse = false;
  // An LSTM returns the cells of all steps, laid out as its hidden states are.
  bool all_cells = false;
};

// x is the input times its weights plus the biases, and its last size is directions * gates * units. It is either
// [time, sequences, ...], and then `extents` holds lengths or is absent, or [rows, ...], and then it holds offsets.
// Returns the hidden states, which are like x with directions * units last and zero past a length, then the last of
// each sequence, and then an LSTM's last cells.
Tensors recurrent(const Tensor& x, const RecurrentLayer& layer, const Tensor& extents = {});

}  // namespace sampan
