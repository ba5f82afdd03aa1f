#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/cpu/instruction_set.h"
#include "backends/cpu/isa/image_table.h"
#include "backends/cpu/kernels.h"
#include "core/training.h"
#include "ops/batch_norm.h"

namespace sampan::cpu {
namespace {

bool is_filled_float32(const Call& call) { return first_input_is_float32(call) && call.input().numel() > 0; }

// x as dense data. The other large tensors of a call take its order.
class Activation {
 public:
  explicit Activation(const Tensor& x) : channels_last_(x.rank() > 2 && is_channels_last(x)), dense_(ordered(x)) {
    const int64_t channels = x.dim(1), count = x.numel() / channels;
    layout_ = channels_last_ ? ChannelLayout{count, channels, 1} : ChannelLayout{x.dim(0), channels, count / x.dim(0)};
  }

  [[nodiscard]] const ChannelLayout& layout() const { return layout_; }
  [[nodiscard]] const float* data() const { return data_of<float>(dense_); }
  [[nodiscard]] Tensor ordered(const Tensor& x) const { return channels_last_ ? channels_last(x) : row_major(x); }

  void map_into(const Tensor& output, const ChannelAffine& affine) const {
    attach_storage(output, channels_last_);
    isa_kernels().image->channel_affine(layout_, data(), affine, data_of<float>(output));
  }

 private:
  bool channels_last_;
  Tensor dense_;
  ChannelLayout layout_;
};

std::vector<float> per_channel(const Call& call, int input, float otherwise = 0) {
  std::vector<float> values(call.input().dim(1), otherwise);
  if (call.input(input).defined()) {
    const Tensor dense = row_major(call.input(input));
    std::copy_n(data_of<float>(dense), values.size(), values.data());
  }
  return values;
}

float inverse_deviation(float variance, double epsilon) {
  return 1 / std::sqrt(variance + static_cast<float>(epsilon));
}

void normalize(const Call& call, const Activation& x, const float* mean, const float* variance, const Tensor& y) {
  std::vector<float> scale = per_channel(call, 1, 1);
  const std::vector<float> shift = per_channel(call, 2);
  const double epsilon = call.attrs<ChannelNorm>().epsilon;
  for (size_t channel = 0; channel < scale.size(); ++channel)
    scale[channel] *= inverse_deviation(variance[channel], epsilon);
  x.map_into(y, {.center = mean, .scale = scale.data(), .shift = shift.data()});
}

void batch_norm_kernel(const Call& call, Outputs outputs) {
  normalize(call, Activation(call.input()), per_channel(call, 3).data(), per_channel(call, 4).data(), outputs[0]);
}

void batch_norm_training_kernel(const Call& call, Outputs outputs) {
  const Activation x(call.input());
  auto* mean = allocate<float>(outputs[1]);
  auto* variance = allocate<float>(outputs[2]);
  isa_kernels().image->channel_moments(x.layout(), x.data(), mean, variance);
  normalize(call, x, mean, variance, outputs[0]);
}

void batch_norm_grad_kernel(const Call& call, Outputs outputs) {
  const auto [epsilon, training] = call.attrs<BatchNormGrad>();
  const Activation x(call.input());
  const Tensor dy = x.ordered(call.input(2));
  const std::vector<float> mean = per_channel(call, 3), variance = per_channel(call, 4);
  auto* dweight = allocate<float>(outputs[1]);
  auto* dbias = allocate<float>(outputs[2]);
  isa_kernels().image->channel_grad_sums(x.layout(), x.data(), data_of<float>(dy), mean.data(), dbias, dweight);

  const float share = 1 / static_cast<float>(x.layout().outer * x.layout().inner);
  std::vector<float> dy_scale = per_channel(call, 1, 1), x_scale(mean.size()), shift(mean.size());
  for (size_t channel = 0; channel < mean.size(); ++channel) {
    const float inverse = inverse_deviation(variance[channel], epsilon);
    dweight[channel] *= inverse;
    dy_scale[channel] *= inverse;
    x_scale[channel] = -dweight[channel] * share * inverse * dy_scale[channel];
    shift[channel] = -dbias[channel] * share * dy_scale[channel];
  }
  if (training) {
    x.map_into(outputs[0], {mean.data(), x_scale.data(), shift.data(), data_of<float>(dy), dy_scale.data()});
  } else {
    const std::vector<float> zeros(mean.size());
    Activation(dy).map_into(outputs[0], {.center = zeros.data(), .scale = dy_scale.data(), .shift = zeros.data()});
  }
}

}  // namespace

Kernels batch_norm_kernels() {
  static constexpr std::array kKernels{
      Kernel{&kBatchNorm, batch_norm_kernel, is_filled_float32},
      Kernel{&kBatchNormTraining, batch_norm_training_kernel, is_filled_float32},
      for_training(Kernel{&kBatchNormGrad, batch_norm_grad_kernel, is_filled_float32}),
  };
  return kKernels;
}

}  // namespace sampan::cpu
