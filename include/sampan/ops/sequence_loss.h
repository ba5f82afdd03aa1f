#pragma once

#include "sampan/tensor.h"

// The negative log-likelihood of each sample's labels, summed over all the ways to align them with its frames.
namespace sampan {

struct Transcripts {
  // [batch, longest]. What lies past a length is not read.
  Tensor labels;
  // [batch]
  Tensor frame_counts;
  Tensor label_counts;
  int64_t blank = 0;
};

// Connectionist temporal classification, of logits [time, batch, classes]. As in Paddle, a sample with too few frames
// for its labels has no loss. An infinite loss has no gradient. `per_frame` divides only the gradient by the frames.
Tensor ctc_loss(const Tensor& logits, const Transcripts& transcripts, bool per_frame = false);

// The RNN transducer's, of log-probabilities [batch, time, longest + 1, classes]. The gradients of the labels' own
// probabilities are multiplied by 1 + fast_emit.
Tensor transducer_loss(const Tensor& log_probs, const Transcripts& transcripts, double fast_emit = 0);

}  // namespace sampan
