#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/instruction_set.h"
#include "backends/cpu/isa/recurrent_table.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/scratch_vector.h"
#include "core/thread_pool.h"
#include "core/training.h"
#include "ops/sequence_loss.h"

namespace sampan::cpu {
namespace {

class Batch {
 public:
  explicit Batch(const Call& call)
      : labels_(row_major(call.input(Alignment::kLabels))),
        frame_counts_(row_major(call.input(Alignment::kFrameCounts))),
        label_counts_(row_major(call.input(Alignment::kLabelCounts))) {}

  int64_t size() const { return labels_.dim(0); }
  int64_t longest() const { return labels_.dim(1); }
  const int64_t* labels(int64_t i) const { return data_of<int64_t>(labels_) + i * longest(); }
  int64_t frame_count(int64_t i) const { return data_of<int64_t>(frame_counts_)[i]; }
  int64_t label_count(int64_t i) const { return data_of<int64_t>(label_counts_)[i]; }

 private:
  Tensor labels_;
  Tensor frame_counts_;
  Tensor label_counts_;
};

void check_labels(const Call& call, Outputs outputs) {
  const auto& [op, frames, classes, blank] = call.attrs<Alignment>();
  const Batch batch(call);
  auto* result = allocate<int64_t>(outputs[0]);
  for (int64_t i = 0; i < batch.size(); ++i) {
    const int64_t frame_count = batch.frame_count(i), count = batch.label_count(i);
    check(frame_count >= 0 && frame_count <= frames.value(), op, "input_lengths[", i, "] is ", frame_count,
          ", but must be from 0 to the input's ", frames, " frames");
    check(count >= 0 && count <= batch.longest(), op, "label_lengths[", i, "] is ", count, ", but must be from 0 to ",
          batch.longest());
    for (int64_t at = 0; at < batch.longest(); ++at) {
      const int64_t label = *result++ = at < count ? batch.labels(i)[at] : blank;
      check_index(label >= 0 && label < classes.value(), op, "the label ", label, " of sample ", i,
                  " is not one of the ", classes, " classes");
    }
  }
}

// A label that repeats needs a blank between.
bool has_enough_frames(const CtcSample& sample) {
  int64_t needed = sample.label_count;
  for (int64_t i = 1; i < sample.label_count; ++i) needed += sample.labels[i] == sample.labels[i - 1] ? 1 : 0;
  return sample.frames >= std::max<int64_t>(needed, 1);
}

void for_each_sample(const Call& call, const Tensor& statistics, FunctionRef<void(int64_t, const CtcSample&)> run) {
  const Batch batch(call);
  const Tensor logits = row_major(call.input());
  const int64_t classes = logits.dim(2), stride = statistics.dim(2);
  parallel_tasks(batch.size(), [&](int64_t i) {
    run(i, {.frames = batch.frame_count(i),
            .classes = classes,
            .logits = data_of<float>(logits) + i * classes,
            .logits_stride = batch.size() * classes,
            .labels = batch.labels(i),
            .label_count = batch.label_count(i),
            .blank = call.attrs<Alignment>().blank,
            .statistics = data_of<float>(statistics) + i * logits.dim(0) * stride,
            .statistics_stride = stride});
  });
}

void run_ctc(const Call& call, Outputs outputs) {
  auto* losses = allocate<float>(outputs[0]);
  allocate(outputs[1]);
  for_each_sample(call, outputs[1], [&](int64_t i, const CtcSample& sample) {
    losses[i] = has_enough_frames(sample) ? isa_kernels().recurrent->ctc_loss(sample) : 0;
  });
}

void run_ctc_grad(const Call& call, Outputs outputs) {
  const Tensor losses_grad = row_major(call.input(4), DType::kFloat32);
  auto* logits_grad = allocate<float>(outputs[0]);
  for_each_sample(call, row_major(call.input(5)), [&](int64_t i, const CtcSample& sample) {
    float* grad = logits_grad + i * sample.classes;
    const bool written = has_enough_frames(sample) &&
                         isa_kernels().recurrent->ctc_loss_grad(sample, data_of<float>(losses_grad)[i], grad);
    for (int64_t frame = written ? sample.frames : 0; frame < call.input().dim(0); ++frame) {
      std::fill_n(grad + frame * sample.logits_stride, sample.classes, 0.0f);
    }
  });
}

constexpr double kNever = -std::numeric_limits<double>::infinity();

double log_add(double a, double b) {
  if (a == kNever || b == kNever) return a == kNever ? b : a;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

// One sample's loss. Its moves and their gradients are [frames, stride, 2], and the gradients start as zeros.
template <class T>
T transduce(const T* moves, int64_t frames, int64_t labels, int64_t stride, T* grads) {
  // The log-probability of getting from each point to the end, which is a frame past the last.
  ScratchVector<double> table(static_cast<size_t>((frames + 1) * stride), kNever);
  double* ahead = table.data();
  ahead[frames * stride + labels] = 0;
  const auto by_blank = [&](int64_t at) { return moves[2 * at] + ahead[at + stride]; };
  const auto by_label = [&](int64_t at) { return at % stride < labels ? moves[2 * at + 1] + ahead[at + 1] : kNever; };
  for (int64_t frame = frames - 1; frame >= 0; --frame) {
    for (int64_t at = frame * stride + labels; at >= frame * stride; --at)
      ahead[at] = log_add(by_blank(at), by_label(at));
  }
  // The share of all paths that pass each point of a frame divides between its two moves.
  ScratchVector<double> passing(static_cast<size_t>(labels + 2));
  double* shares = passing.data();
  shares[0] = 1;
  for (int64_t frame = 0; frame < frames; ++frame) {
    for (int64_t label = 0, at = frame * stride; label <= labels; ++label, ++at) {
      const double share = ahead[at] == kNever ? 0 : shares[label];
      const double emitted = share == 0 ? 0 : share * std::exp(by_label(at) - ahead[at]);
      shares[label] = share == 0 ? 0 : share * std::exp(by_blank(at) - ahead[at]);
      shares[label + 1] += emitted;
      grads[2 * at] = static_cast<T>(-shares[label]);
      grads[2 * at + 1] = static_cast<T>(-emitted);
    }
  }
  return static_cast<T>(0 - ahead[0]);
}

template <class T>
void transduce_all(const Call& call, Outputs outputs) {
  const Batch batch(call);
  const Tensor moves = row_major(call.input());
  const int64_t stride = moves.dim(2), size = moves.dim(1) * stride * 2;
  T *losses = allocate<T>(outputs[0]), *grads = allocate<T>(outputs[1]);
  fill(outputs[1], 0);
  parallel_tasks(batch.size(), [&](int64_t i) {
    losses[i] =
        transduce(data_of<T>(moves) + i * size, batch.frame_count(i), batch.label_count(i), stride, grads + i * size);
  });
}

void run_transducer(const Call& call, Outputs outputs) {
  (first_input_is_float32(call) ? transduce_all<float> : transduce_all<double>)(call, outputs);
}

constexpr Kernel kKernels[] = {
    for_training(Kernel{&kCheckedLabels, check_labels}),
    for_training(Kernel{&kCtcLoss, run_ctc, first_input_is_float32}),
    for_training(Kernel{&kCtcLossGrad, run_ctc_grad, first_input_is_float32}),
    for_training(Kernel{&kTransducerLoss, run_transducer}),
};

}  // namespace

Kernels sequence_loss_kernels() { return kKernels; }

}  // namespace sampan::cpu
