#pragma once

#include "sampan/tensor.h"

namespace sampan {

enum class RnnMode { kLstm, kGru, kTanh, kRelu };

// One layer of an LSTM, a GRU or a simple network, with its weights laid out as Paddle stores them.
struct RnnLayer {
  RnnMode mode = RnnMode::kLstm;
  // Four for each of one or two directions: [gates * units, inputs], [gates * units, units], and the bias of each.
  Tensors weights;
  // [directions, sequences, units]. Zero if absent.
  Tensor first_hidden{};
  Tensor first_cell{};
  // Of each sequence, or absent.
  Tensor lengths{};
};

// x is [time, sequences, inputs]. Returns what `recurrent` does.
Tensors rnn_layer(const Tensor& x, const RnnLayer& layer);

}  // namespace sampan
