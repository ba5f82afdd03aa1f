#pragma once

#include <optional>

#include "sampan/tensor.h"

// Sequences of different lengths, one after another along the first axis.
namespace sampan {

struct Ragged {
  Tensor values;
  // 1-D int64. Sequence i has the rows from offsets[i] up to offsets[i + 1].
  Tensor offsets;
};

Tensor offsets_of_lengths(const Tensor& lengths);
Tensor lengths_of_offsets(const Tensor& offsets);
// 0 if there are none.
Size longest(const Tensor& lengths);
// The offsets as int64, once they are seen to start at 0, never fall and end at `rows`. `op` is the name in errors.
Tensor checked_offsets(const Tensor& offsets, Size rows, const char* op);
// The sequence that each row is in.
Tensor row_sequences(const Ragged& x);
// Booleans with one more axis, which hold before each length. Its size is by default the greatest length.
Tensor length_mask(const Tensor& lengths, std::optional<Size> size = std::nullopt);

// To and from [sequences, time, ...]. `fill` broadcasts to a row.
Tensor pad_sequences(const Ragged& x, const Tensor& fill, std::optional<Size> length = std::nullopt);
Ragged unpad_sequences(const Tensor& x, const Tensor& lengths);
// A sequence for each start and length, which name rows of x.
Ragged take_sequences(const Tensor& x, const Tensor& starts, const Tensor& lengths);
// `keep` has a boolean for each row.
Ragged filter_rows(const Ragged& x, const Tensor& keep);

enum class SequencePool { kSum, kMean, kSumOverRoot, kMax, kFirst, kLast };
// A row for each sequence. That of an empty one holds `fill`.
Tensor pool_sequences(const Ragged& x, SequencePool pool, const Scalar& fill = 0);
Tensor reverse_sequences(const Ragged& x);
// [rows, length, ...]: for each row, the rows from `start` after it on. Those outside its sequence come from `border`,
// which has one row for them all, or else the -start rows before a sequence and then those after it.
Tensor sequence_windows(const Ragged& x, int64_t start, Size length, const Tensor& border);

}  // namespace sampan
