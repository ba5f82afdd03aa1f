// Each frame's scores are kept relative to their highest, so their precision does not fall with the length.
#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/cpu/isa/ctc.h"
#include "backends/cpu/isa/lines.h"

namespace sampan::cpu::isa {
namespace {

constexpr float kLowest = std::numeric_limits<float>::lowest();
// A frame's statistics: the highest logit, the logarithm of the sum of the powers below it, and then the scores.
constexpr int64_t kPeak = 0, kLogSum = 1, kScores = 2;

SAMPAN_INLINE Vec log_add(Vec a, Vec b, Vec c) {
  const Vec most = max(max(max(a, b), c), broadcast(kLowest));
  return most + log(exp_bounded(a - most) + exp_bounded(b - most) + exp_bounded(c - most));
}

// The states are the labels with a blank before, between and after them.
class Lattice {
 public:
  explicit Lattice(const CtcSample& sample)
      : sample_(sample),
        count_(2 * sample.label_count + 1),
        stride_(count_ + 2 * kMargin),
        memory_(static_cast<size_t>(3 * stride_), -kInfinity) {
    for (int64_t i = 1; i < sample.label_count; ++i) {
      if (sample.labels[i] != sample.labels[i - 1] && sample.labels[i] != sample.blank) skips()[2 * i + 1] = 0;
    }
  }

  int64_t count() const { return count_; }
  // Between margins of -inf.
  float* scores() { return memory_.data() + kMargin; }
  float* spare() { return scores() + stride_; }

  // Adds up the ways into each state, from the states before it (-1) or after it (1).
  void advance(int64_t side, float* to) {
    const float *from = scores(), *skip = skips() + (side > 0 ? 2 : 0);
    for_each_lanes(count_, [=](int64_t at, auto lanes) {
      const Vec far = lanes.read(from + at + 2 * side) + lanes.read(skip + at);
      lanes.write(to + at, log_add(lanes.read(from + at), lanes.read(from + at + side), far));
    });
  }

  // Adds a frame's log-probabilities to `reached`, and makes that the scores. Returns what it took off them all.
  float emit(int64_t frame, float* reached) {
    const float* logits = sample_.logits + frame * sample_.logits_stride;
    const float* statistics = sample_.statistics + frame * sample_.statistics_stride;
    const float peak = statistics[kPeak], log_sum = statistics[kLogSum], blank = logits[sample_.blank] - peak - log_sum;
    for (int64_t i = 0; i < sample_.label_count; ++i) {
      reached[2 * i] += blank;
      reached[2 * i + 1] += logits[sample_.labels[i]] - peak - log_sum;
    }
    reached[count_ - 1] += blank;
    const float most = std::max(max_along(RowLine{count_}, reached)[0], kLowest);
    float* to = scores();
    for_each_lanes(count_, [=](int64_t at, auto lanes) { lanes.write(to + at, lanes.read(reached + at) - most); });
    return most;
  }

 private:
  static constexpr int64_t kMargin = 2;

  // Zero where a path may come from two states before.
  float* skips() { return spare() + stride_; }

  const CtcSample& sample_;
  int64_t count_;
  int64_t stride_;
  std::vector<float> memory_;
};

// The logarithm of the sum of the last two scores, or of the only one.
float ending(const float* scores, int64_t count) {
  return log_add(broadcast(scores[count - 1]), broadcast(count > 1 ? scores[count - 2] : -kInfinity),
                 broadcast(-kInfinity))[0];
}

}  // namespace

float ctc_loss(const CtcSample& sample) {
  Lattice lattice(sample);
  lattice.scores()[0] = 0;
  const RowLine classes{sample.classes};
  double taken = 0;
  for (int64_t frame = 0; frame < sample.frames; ++frame) {
    const float* logits = sample.logits + frame * sample.logits_stride;
    float* statistics = sample.statistics + frame * sample.statistics_stride;
    const Vec peak = max_along(classes, logits);
    const Vec sum = sum_along(classes, [=](int64_t at, auto lanes) {
      __builtin_prefetch(logits + sample.logits_stride + at, 0, 2);
      return exp_bounded(lanes.read(logits + at) - peak);
    });
    statistics[kPeak] = peak[0];
    statistics[kLogSum] = log(sum)[0];
    lattice.advance(-1, lattice.spare());
    taken += lattice.emit(frame, lattice.spare());
    std::copy_n(lattice.scores(), lattice.count(), statistics + kScores);
  }
  return static_cast<float>(0 - (taken + ending(lattice.scores(), lattice.count())));
}

bool ctc_loss_grad(const CtcSample& sample, float loss_grad, float* logits_grad) {
  Lattice lattice(sample);
  const RowLine states{lattice.count()};
  if (ending(sample.statistics + (sample.frames - 1) * sample.statistics_stride + kScores, states.size) == -kInfinity) {
    return false;
  }
  lattice.scores()[states.size - 1] = 0;
  std::vector<float> visits(static_cast<size_t>(states.size));
  float *shares = visits.data(), *ahead = lattice.spare();
  for (int64_t frame = sample.frames - 1; frame >= 0; --frame) {
    const float* logits = sample.logits + frame * sample.logits_stride;
    const float* statistics = sample.statistics + frame * sample.statistics_stride;
    float* grad = logits_grad + frame * sample.logits_stride;
    const float peak = statistics[kPeak], factor = loss_grad * std::exp(-statistics[kLogSum]);
    for_each_lanes(sample.classes, [=](int64_t at, auto lanes) {
      __builtin_prefetch(logits - sample.logits_stride + at, 0, 2);
      lanes.write(grad + at, exp_bounded(lanes.read(logits + at) - peak) * factor);
    });
    // A path is in one state at each frame, so the states' shares are a softmax.
    lattice.advance(1, ahead);
    for_each_along(states, [=](int64_t at, auto lanes) {
      lanes.write(shares + at, lanes.read(statistics + kScores + at) + lanes.read(ahead + at));
    });
    const Vec most = max_along(states, shares);
    const float unit = loss_grad / sum_along(states, [=](int64_t at, auto lanes) {
                         // Smaller shares would become denormal, which is slow.
                         const Vec below = lanes.read(shares + at) - most;
                         const Vec share = below < -60.0f ? Vec{} : exp_bounded(below);
                         lanes.write(shares + at, share);
                         return share;
                       })[0];
    float blanks = shares[states.size - 1];
    for (int64_t i = 0; i < sample.label_count; ++i) {
      blanks += shares[2 * i];
      grad[sample.labels[i]] -= shares[2 * i + 1] * unit;
    }
    grad[sample.blank] -= blanks * unit;
    lattice.emit(frame, ahead);
  }
  return true;
}

}  // namespace sampan::cpu::isa
