#pragma once

#include <optional>

#include "sampan/tensor.h"

namespace sampan {

struct AttentionOptions {
  // Broadcasts to [batch, head, query, key]. Numbers are added to the scores; booleans are true where a key is seen.
  Tensor mask;
  // Query i sees keys 0 to i.
  bool causal = false;
  // Multiplies the scores. The default is one over the root of the keys' width.
  std::optional<double> scale;
  // The chance that a weight is dropped.
  double dropout = 0;
};

// Inputs and result are [batch, time, head, width]. Consecutive heads of `query` may share a head of `key` and `value`.
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options = {});

}  // namespace sampan
