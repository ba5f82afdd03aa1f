#pragma once

#include "graph/op.h"
#include "sampan/ops/recurrent.h"
#include "sampan/ops/rnn_layer.h"

namespace sampan {

struct Rnn {
  // The inputs. The weights of each direction follow in the order of `Weight`.
  static constexpr int kX = 0, kHidden = 1, kCell = 2, kLengths = 3, kWeights = 4;
  enum Weight : uint8_t { kInputWeight, kHiddenWeight, kInputBias, kHiddenBias, kWeightCount };
  static constexpr int weight(int direction, Weight which) { return kWeights + direction * kWeightCount + which; }

  RnnMode mode = RnnMode::kLstm;
  int directions = 1;
  // Adds a last output for the derivative, which the body leaves off: [directions, time * sequences, (gates + 1) *
  // units], with each step's gates and then its cell, or what a GRU's reset gate scales.
  bool records = false;

  int input_count() const { return weight(directions, kInputWeight); }
  int state_count() const { return mode == RnnMode::kLstm ? 2 : 1; }
  RecurrentCell cell() const;
};
extern const Op kRnn;

// Takes kRnn's inputs and then these, of which any gradient may be absent. Gives a gradient for each of kRnn's inputs
// but the lengths.
struct RnnGrad {
  enum Input : uint8_t { kSteps, kRecord, kStepsGrad, kHiddenGrad, kCellGrad };

  Rnn layer;
  // Without it the gradient of x is empty.
  bool needs_x = true;
};
extern const Op kRnnGrad;

// kRnn's body: a product and `recurrent`, whose weights a compiler can prepare.
Tensors composed_rnn_layer(const Tensor& x, const RnnLayer& layer);

}  // namespace sampan
