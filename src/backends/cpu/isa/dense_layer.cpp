#include <vector>

#include "backends/cpu/isa/convolution_table.h"
#include "backends/cpu/isa/epilogue.h"
#include "backends/cpu/isa/layers.h"
#include "core/thread_pool.h"

namespace sampan::cpu::isa {
namespace {

int64_t weight_count(const Window& window) {
  return window.in_channels / window.groups * window.out_channels * window.height.kernel * window.width.kernel;
}

// The eager kernels, followed by a pass for the epilogue.
class DenseLayer final : public PreparedLayer {
 public:
  explicit DenseLayer(const LayerSpec& spec)
      : transposed_(spec.transposed),
        epilogue_(spec.epilogue),
        weight_(spec.weight, spec.weight + weight_count(spec.window)),
        bias_(spec.bias, spec.bias + spec.window.out_channels) {}

  void run(const LayerCall& call) const override {
    Window window = call.window;
    const int64_t count = window.batch * window.height.output * window.width.output * window.out_channels;
    if (transposed_) {
      std::swap(window.in_channels, window.out_channels);
      std::swap(window.height.input, window.height.output);
      std::swap(window.width.input, window.width.output);
    }
    (transposed_ ? kConvolutionKernels.input_grad : kConvolutionKernels.forward)(window, call.x, weight_.data(),
                                                                                 bias_.data(), call.y);
    parallel_for(epilogue_.is_empty() ? 0 : count, 1 << 14, [&](int64_t begin, int64_t end) {
      finish_in_place(epilogue_, call.y + begin, call.residual != nullptr ? call.residual + begin : nullptr,
                      end - begin);
    });
  }

 private:
  bool transposed_;
  Epilogue epilogue_;
  std::vector<float> weight_;
  std::vector<float> bias_;
};

}  // namespace

std::unique_ptr<PreparedLayer> prepare_dense(const LayerSpec& spec) { return std::make_unique<DenseLayer>(spec); }

}  // namespace sampan::cpu::isa
