// What the loops over sequences of one instruction set offer.
#pragma once

#include <cstdint>

#include "backends/cpu/isa/matrix_table.h"
#include "sampan/ops/recurrent.h"

namespace sampan::cpu {

/// The rows of one sequence, in the order in which they are visited.
struct SequenceRows {
  int64_t index = 0;
  int64_t first = 0;
  int64_t step = 1;
  int64_t length = 0;

  [[nodiscard]] int64_t row(int64_t time) const { return first + time * step; }
};

/// Some sequences, longest first, to run in one direction. Strides count floats.
struct RecurrentRun {
  RecurrentCell cell;
  int64_t units = 0;
  const SequenceRows* sequences = nullptr;
  int64_t count = 0;
  const float* packed_weight = nullptr;
  const float* inner = nullptr;  // May be null.
  const float* x = nullptr;
  int64_t x_stride = 0;
  /// May be null, or x itself, whose stride it has. Takes each step's gates, and then its cell or what a kGru resets.
  float* record = nullptr;
  float* hidden_steps = nullptr;
  float* cell_steps = nullptr;  // May be null.
  int64_t steps_stride = 0;
  /// A row for each index, with the first state before the run and the last after it. Only an LSTM has cells.
  float* hidden = nullptr;
  float* cells = nullptr;
};

/// A recorded run to take back. Its cell is a kLstm, a kGru or a kSimple with nothing else changed but for a ReLU.
struct RecurrentGradRun {
  RecurrentCell cell;
  int64_t units = 0;
  const SequenceRows* sequences = nullptr;
  int64_t count = 0;
  /// Of [gates * units, units].
  const float* packed_weight = nullptr;
  const float* record = nullptr;
  const float* hidden_steps = nullptr;
  const float* steps_grad = nullptr;  // May be null.
  int64_t steps_stride = 0;
  /// An LSTM's cells or a GRU's hidden states. May be null.
  const float* first_state = nullptr;
  /// Those of the last state before the run, and of the first after it.
  float* hidden_grad = nullptr;
  float* cell_grad = nullptr;
  /// [rows, gates * units], of the gates' arguments and of the hidden state's part in them. Only a GRU has two.
  float* sum_grads = nullptr;
  float* product_grads = nullptr;
};

/// The strides lead from one frame to the next. There are frames, and enough for the labels.
struct CtcSample {
  int64_t frames = 0;
  int64_t classes = 0;
  const float* logits = nullptr;
  int64_t logits_stride = 0;
  const int64_t* labels = nullptr;
  int64_t label_count = 0;
  int64_t blank = 0;
  /// The loss writes them, and the gradient reads them.
  float* statistics = nullptr;
  int64_t statistics_stride = 0;
};

struct RecurrentKernels {
  /// In floats, for one direction.
  int64_t (*packed_size)(const RecurrentCell& cell, int64_t units);
  void (*pack)(const RecurrentCell& cell, int64_t units, const float* weight, float* packed);
  /// Shares large products with the thread pool, unless it is called from there.
  void (*run)(const RecurrentRun& run);
  /// Any matrix. With its gates in the standard order, it is what `pack` gives for any kind but kGruResetFirst.
  int64_t (*packed_matrix_size)(int64_t depth, int64_t columns);
  void (*pack_matrix)(MatrixView matrix, int64_t depth, int64_t columns, float* packed);
  void (*run_back)(const RecurrentGradRun& run);
  float (*ctc_loss)(const CtcSample& sample);
  /// Writes nothing, and returns false, if the loss was infinite.
  bool (*ctc_loss_grad)(const CtcSample& sample, float loss_grad, float* logits_grad);
};

namespace isa {
extern const RecurrentKernels kRecurrentKernels;
}

}  // namespace sampan::cpu
