#pragma once

#include "graph/fusion.h"

namespace sampan {

// The gradients of some inputs of a fusion, as another fusion. Sets of inputs and outputs are bit masks.
struct FusionDerivative {
  struct Argument {
    enum class Kind { kGrad, kInput, kOutput };
    Kind kind = Kind::kGrad;
    int index = 0;
  };
  struct Result {
    int input = 0;
    // The output whose gradient this is, unchanged; or -1.
    int same_as_grad = -1;
  };

  uint64_t needed_inputs = 0;
  uint64_t seeded_outputs = 0;
  // Only what the rules read, which is thereby also what has to be saved.
  SmallVector<Argument> arguments;
  SmallVector<Result> results;
  Fusion fusion;
  const FusionDerivative* next = nullptr;
};

const FusionDerivative& derivative_of(const Fusion& fusion, uint64_t needed_inputs, uint64_t seeded_outputs);

}  // namespace sampan
