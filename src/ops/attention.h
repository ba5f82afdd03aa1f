#pragma once

#include <optional>

#include "graph/op.h"
#include "sampan/ops/attention.h"

namespace sampan {

struct AttentionScores {
  bool causal = false;
  std::optional<double> scale;
};
// A composition of query, key, value, which have one dtype, and an additive mask or none.
extern const Op kAttention;
// From those four and the result's gradient, to the gradients of query, key and value.
extern const Op kAttentionGrad;

}  // namespace sampan
