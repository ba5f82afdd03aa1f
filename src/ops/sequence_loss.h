#pragma once

#include "graph/op.h"
#include "sampan/ops/sequence_loss.h"

namespace sampan {

struct Alignment {
  // The inputs of all these ops. The last three are int64.
  static constexpr int kScores = 0, kLabels = 1, kFrameCounts = 2, kLabelCounts = 3;

  const char* caller = nullptr;
  Size frames;
  Size classes;
  int64_t blank = 0;
  void map_sizes(SizeMap map) { map(frames, classes); }
};

// Checks the labels and both counts, and gives the labels with blanks past each length. The scores are absent.
extern const Op kCheckedLabels;

// Its statistic is [batch, time, 2 * longest + 3]: for each frame the two terms of softmax's denominator, and then the
// log-probabilities of reaching each state, up to a constant.
extern const Op kCtcLoss;
// Also takes the losses' gradient and that statistic.
extern const Op kCtcLossGrad;

// The scores are [batch, time, longest + 1, 2], for a blank and for the next label. Its statistic is their gradient.
extern const Op kTransducerLoss;

}  // namespace sampan
