#pragma once

#include "graph/apply.h"
#include "sampan/ops/elementwise.h"

namespace sampan {

// Narrow floats become float32. Other tensors, undefined ones too, stay as they are.
inline Tensor widen(const Tensor& x) { return x.defined() ? cast(x, widened(x.dtype())) : x; }

// The body of a composition on narrow floats: the same op in float32, where it may have a kernel, rounded once.
inline Tensors run_widened(const Call& call) {
  Tensors inputs;
  for (const Tensor& input : call.inputs) inputs.push_back(widen(input));
  return {cast(apply(call.op, inputs, call.attributes), call.input().dtype())};
}

}  // namespace sampan
