#pragma once

#include "sampan/tensor.h"

namespace sampan {

// The best path of tags through each sequence, and its score. A path scores its emissions, `transitions[from, to]` for
// each move, and `start` and `stop` for its ends. Of equal choices the lowest tag wins.
// The emissions are [sequences, time, tags] with lengths in `extents`, or [rows, tags] with offsets there.
// Returns the int64 tags, which are 0 past a length, and then the scores.
Tensors viterbi(const Tensor& emissions, const Tensor& extents, const Tensor& transitions, const Tensor& start,
                const Tensor& stop);

// The whole sequences that a beam search ends with. Both are [time, batch, beams].
Tensor gather_tree(const Tensor& ids, const Tensor& parents);

}  // namespace sampan
