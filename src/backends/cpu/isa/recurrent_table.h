// What the recurrent loops of one instruction set offer.
#pragma once

#include <cstdint>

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
  float* hidden_steps = nullptr;
  float* cell_steps = nullptr;  // May be null.
  int64_t steps_stride = 0;
  /// A row for each index, with the first state before the run and the last after it. Only an LSTM has cells.
  float* hidden = nullptr;
  float* cells = nullptr;
};

struct RecurrentKernels {
  /// In floats, for one direction.
  int64_t (*packed_size)(const RecurrentCell& cell, int64_t units);
  void (*pack)(const RecurrentCell& cell, int64_t units, const float* weight, float* packed);
  /// Shares large products with the thread pool, unless it is called from there.
  void (*run)(const RecurrentRun& run);
};

namespace isa {
extern const RecurrentKernels kRecurrentKernels;
}

}  // namespace sampan::cpu
