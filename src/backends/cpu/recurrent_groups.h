#pragma once

#include <span>
#include <vector>

#include "backends/cpu/isa/recurrent_table.h"
#include "sampan/function_ref.h"

namespace sampan::cpu {

struct RecurrentWork {
  const std::vector<SequenceRows>& sequences;
  int64_t directions = 1;
  // The floats of one direction's packed weight.
  int64_t weight_size = 0;
  // Whether the first direction runs backward. The second runs the other way.
  bool reverse = false;
};

// Threads take directions and groups of sequences while each can keep the weight in its cache. Otherwise the groups run
// in turn, so that threads can share the columns of each step. A group is longest first, and has its rows in order.
void for_each_group(const RecurrentWork& work, FunctionRef<void(int direction, std::span<const SequenceRows>)> run);

// Gives `state` its memory, with the values of `first`, or zeros if that is absent.
float* start_state(const Tensor& first, const Tensor& state);

}  // namespace sampan::cpu
