#include <algorithm>
#include <vector>

#include "backends/cpu/instruction_set.h"
#include "backends/cpu/isa/image_table.h"
#include "backends/cpu/kernels.h"
#include "ops/pooling.h"

namespace sampan::cpu {
namespace {

// With fewer channels than this, vectors do not repay a reordering.
constexpr int64_t kChannelsWorthReordering = 8;

std::vector<PoolSpan> spans_of(const Pooling& pooling, int axis, int64_t input, int64_t output) {
  const int64_t kernel = pooling.kernel[axis].value(), stride = pooling.stride[axis].value();
  const int64_t pad = pooling.same_padding ? std::max<int64_t>((output - 1) * stride + kernel - input, 0) / 2
                                           : pooling.pad_before[axis].value();
  std::vector<PoolSpan> spans(output);
  for (int64_t i = 0; i < output; ++i) {
    const int64_t first = pooling.adaptive ? i * input / output : i * stride - pad;
    const int64_t last = pooling.adaptive ? ((i + 1) * input + output - 1) / output : first + kernel;
    const int64_t begin = std::clamp<int64_t>(first, 0, input), end = std::clamp<int64_t>(last, 0, input);
    // Paddle counts as much padding after the end as there is before the start, whatever was asked for.
    const int64_t count = pooling.exclusive ? end - begin : std::max<int64_t>(std::min(last, input + pad) - first, 1);
    spans[i] = {begin, end, count > 0 ? 1 / static_cast<double>(count) : std::numeric_limits<double>::quiet_NaN()};
  }
  return spans;
}

// One call's geometry and memory order. `large` is x or its gradient, and `small` is y or its gradient.
class Pool {
 public:
  Pool(const Pooling& pooling, const Tensor& large, const Tensor& small, const Tensor& source)
      : channels_last_(is_channels_last(source) ||
                       (source.dtype() != DType::kFloat64 && source.dim(1) >= kChannelsWorthReordering)) {
    geometry_.batch = large.dim(0) * (channels_last_ ? 1 : large.dim(1));
    geometry_.channels = channels_last_ ? large.dim(1) : 1;
    for (int slot = 0; slot < 3; ++slot) {
      const int axis = slot + large.rank() - 5;
      const int64_t input = axis < 0 ? 1 : large.dim(axis + 2), output = axis < 0 ? 1 : small.dim(axis + 2);
      spans_[slot] = axis < 0 ? std::vector{PoolSpan{0, 1}} : spans_of(pooling, axis, input, output);
      geometry_.axes[slot] = {input, output, spans_[slot].data()};
    }
  }

  [[nodiscard]] const PoolGeometry& geometry() const { return geometry_; }
  [[nodiscard]] Tensor ordered(const Tensor& x) const { return channels_last_ ? channels_last(x) : row_major(x); }

  // Gives the outputs their memory, and calls `kernel(table, source's data, first output's data)` unless it is empty.
  template <typename Run>
  void run(const Tensor& source, Outputs outputs, Run kernel) const {
    for (const Tensor& output : outputs) attach_storage(output, channels_last_);
    if (outputs[0].numel() == 0) return;
    if (source.numel() == 0) return fill(outputs[0], 0);
    const Tensor dense = ordered(source);
    const ImageKernels& kernels = *isa_kernels().image;
    if (source.dtype() == DType::kFloat32) {
      kernel(kernels.pool_float, data_of<float>(dense), data_of<float>(outputs[0]));
    } else {
      kernel(kernels.pool_double, data_of<double>(dense), data_of<double>(outputs[0]));
    }
  }

 private:
  bool channels_last_;
  std::array<std::vector<PoolSpan>, 3> spans_;
  PoolGeometry geometry_;
};

void max_pool_kernel(const Call& call, Outputs outputs) {
  const Pool pool(call.attrs<Pooling>(), call.input(), outputs[0], call.input());
  pool.run(call.input(), outputs, [&](const auto& kernels, const auto* x, auto* y) {
    kernels.max(pool.geometry(), x, y, data_of<int32_t>(outputs[1]));
  });
}

void max_pool_grad_kernel(const Call& call, Outputs outputs) {
  const Pool pool(call.attrs<PoolingGrad>().pooling, outputs[0], call.input(), call.input());
  const Tensor indices = pool.ordered(call.input(1));
  pool.run(call.input(), outputs, [&](const auto& kernels, const auto* dy, auto* dx) {
    kernels.max_grad(pool.geometry(), dy, data_of<int32_t>(indices), dx);
  });
}

void avg_pool_kernel(const Call& call, Outputs outputs) {
  const Pool pool(call.attrs<Pooling>(), call.input(), outputs[0], call.input());
  pool.run(call.input(), outputs,
           [&](const auto& kernels, const auto* x, auto* y) { kernels.average(pool.geometry(), x, y); });
}

void avg_pool_grad_kernel(const Call& call, Outputs outputs) {
  const Pool pool(call.attrs<PoolingGrad>().pooling, outputs[0], call.input(), call.input());
  pool.run(call.input(), outputs,
           [&](const auto& kernels, const auto* dy, auto* dx) { kernels.average_grad(pool.geometry(), dy, dx); });
}

}  // namespace

Kernels pooling_kernels() {
  static constexpr std::array kKernels{
      Kernel{&kMaxPool, max_pool_kernel},
      Kernel{&kMaxPoolGrad, max_pool_grad_kernel},
      Kernel{&kAvgPool, avg_pool_kernel},
      Kernel{&kAvgPoolGrad, avg_pool_grad_kernel},
  };
  return kKernels;
}

}  // namespace sampan::cpu
