#include <algorithm>
#include <limits>
#include <span>

#include "backends/cpu/instruction_set.h"
#include "backends/cpu/isa/matrix_table.h"
#include "backends/cpu/kernels.h"
#include "core/training.h"
#include "ops/softmax.h"

namespace sampan::cpu {
namespace {

AxisSplit split_of(const Call& call) {
  const int64_t axis = call.attrs<SoftmaxAxis>().axis;
  AxisSplit split;
  for (int i = 0; i < call.input().rank(); ++i) {
    (i < axis ? split.outer : (i == axis ? split.size : split.inner)) *= call.input().dim(i);
  }
  return split;
}

void run_softmax(const Call& call, Outputs outputs) {
  const Tensor x = row_major(call.input());
  auto* y = allocate<float>(outputs[0]);
  if (x.numel() > 0) isa_kernels().matrix->softmax(split_of(call), &call.op == &kLogSoftmax, data_of<float>(x), y);
}

void run_softmax_grad(const Call& call, Outputs outputs) {
  const Tensor y = row_major(call.input(0));
  const Tensor y_grad = row_major(call.input(1), DType::kFloat32);
  auto* x_grad = allocate<float>(outputs[0]);
  if (y.numel() == 0) return;
  isa_kernels().matrix->softmax_grad(split_of(call), &call.op == &kLogSoftmaxGrad, data_of<float>(y),
                                     data_of<float>(y_grad), x_grad);
}

Tensor checked_labels(const Call& call, int input) {
  const int64_t classes = call.attrs<ClassLabels>().classes.value();
  const int64_t ignore_index = call.attrs<ClassLabels>().ignore_index;
  Tensor labels = row_major(call.input(input));
  for (const int64_t label : std::span(data_of<int64_t>(labels), static_cast<size_t>(labels.numel()))) {
    if (label == ignore_index || (label >= 0 && label < classes)) continue;
    // A caller that ignores nothing passes the lowest integer.
    fail(ErrorKind::kIndex, call.attrs<ClassLabels>().op, "the label ", label,
         ignore_index == std::numeric_limits<int64_t>::min()
             ? text(" is not one of the ", classes, " classes")
             : text(" is neither one of the ", classes, " classes nor ignore_index (", ignore_index, ")"));
  }
  return labels;
}

void run_class_indices(const Call& call, Outputs outputs) {
  const Tensor labels = checked_labels(call, 0);
  const int64_t* from = data_of<int64_t>(labels);
  std::replace_copy(from, from + labels.numel(), allocate<int64_t>(outputs[0]), call.attrs<ClassLabels>().ignore_index,
                    int64_t{0});
}

void run_cross_entropy(const Call& call, Outputs outputs) {
  const Tensor logits = row_major(call.input(0));
  const Tensor labels = checked_labels(call, 1);
  const ClassScores scores{labels.numel(), logits.dim(-1), data_of<float>(logits), data_of<int64_t>(labels),
                           call.attrs<ClassLabels>().ignore_index};
  auto* result = allocate<float>(outputs[0]);
  if (logits.numel() == 0) {
    fill(outputs[0], 0);
  } else if (&call.op == &kSoftmaxCrossEntropy) {
    isa_kernels().matrix->cross_entropy(scores, result);
  } else {
    const Tensor losses_grad = row_major(call.input(2), DType::kFloat32);
    isa_kernels().matrix->cross_entropy_grad(scores, data_of<float>(losses_grad), result);
  }
}

}  // namespace

Kernels softmax_kernels() {
  static constexpr Kernel kKernels[] = {
      {&kSoftmax, run_softmax, first_input_is_float32},
      {&kLogSoftmax, run_softmax, first_input_is_float32},
      for_training(Kernel{&kSoftmaxGrad, run_softmax_grad, first_input_is_float32}),
      for_training(Kernel{&kLogSoftmaxGrad, run_softmax_grad, first_input_is_float32}),
      {&kClassIndices, run_class_indices},
      {&kSoftmaxCrossEntropy, run_cross_entropy, first_input_is_float32},
      for_training(Kernel{&kSoftmaxCrossEntropyGrad, run_cross_entropy, first_input_is_float32}),
  };
  return kKernels;
}

}  // namespace sampan::cpu
