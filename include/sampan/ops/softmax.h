#pragma once

#include <string>

#include "sampan/tensor.h"

namespace sampan {

inline constexpr int64_t kDefaultIgnoreIndex = -100;

Tensor softmax(const Tensor& x, int64_t axis = -1);
Tensor log_softmax(const Tensor& x, int64_t axis = -1);
// The loss of each sample, for `logits` with classes along the last axis and integer `labels` without that axis.
// It is zero where the label is `ignore_index`.
Tensor softmax_cross_entropy(const Tensor& logits, const Tensor& labels, int64_t ignore_index = kDefaultIgnoreIndex);
// The labels as int64 indices, with 0 for `ignore_index`. Any other label outside [0, classes) is an error,
// which names `op`.
Tensor class_indices(const Tensor& labels, Size classes, int64_t ignore_index = kDefaultIgnoreIndex,
                     const std::string& op = "cross_entropy");

}  // namespace sampan
