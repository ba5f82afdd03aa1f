// A 1x1 convolution is a product of the pixels with a packed matrix for each group.
#include <algorithm>
#include <vector>

#include "backends/cpu/isa/lanes.h"
#include "backends/cpu/isa/layers.h"
#include "backends/cpu/isa/packed_product.h"
#include "backends/cpu/isa/shares.h"

namespace sampan::cpu::isa {
namespace {

// With fewer pixels than this for each, threads wait for the weights unless each reads only a part of them.
constexpr int64_t kFewestSharedPixels = 64;

bool is_identity(const WindowAxis& axis) { return axis.stride == 1 && axis.pad == 0 && axis.input == axis.output; }

/// Writes what the output pixels [begin, end) read, times the gate.
void gather_pixels(const LayerCall& call, int64_t begin, int64_t end, float* to, int64_t to_stride) {
  const auto& [batch, channels, outputs, groups, height, width] = call.window;
  int64_t column = begin % width.output, row = begin / width.output % height.output;
  int64_t image = begin / width.output / height.output;
  for (int64_t pixel = begin; pixel < end; ++pixel, to += to_stride) {
    const int64_t y = row * height.stride - height.pad, x = column * width.stride - width.pad;
    if (y < 0 || y >= height.input || x < 0 || x >= width.input) {
      std::fill_n(to, channels, 0.0f);
    } else {
      const float* from = call.x + ((image * height.input + y) * width.input + x) * channels;
      const float* gate = call.gate != nullptr ? call.gate + image * channels : nullptr;
      for_each_lanes(channels, [=](int64_t at, auto lanes) {
        store(to + at, gate != nullptr ? lanes.read(from + at) * lanes.read(gate + at) : lanes.read(from + at));
      });
    }
    if (++column < width.output) continue;
    column = 0;
    if (++row < height.output) continue;
    row = 0;
    ++image;
  }
}

class PointwiseLayer final : public PreparedLayer {
 public:
  PointwiseLayer(const LayerSpec& spec, MatrixView weight) {
    const int64_t inputs = spec.window.in_channels / spec.window.groups;
    const int64_t outputs = spec.window.out_channels / spec.window.groups;
    for (int64_t first = 0; first < spec.window.out_channels; first += outputs) {
      groups_.emplace_back(weight.from(0, first), inputs, outputs, spec.bias != nullptr ? spec.bias + first : nullptr,
                           spec.epilogue);
    }
  }

  void run(const LayerCall& call) const override {
    const Window& window = call.window;
    const PackedMatrix& matrix = groups_[0];
    const int64_t pixels = window.batch * window.height.output * window.width.output;
    const int64_t panels = window.groups * matrix.panels();
    // A thin product waits for its weights, and takes as long as one that is a few times thicker.
    const int64_t threads = threads_for(std::max<int64_t>(pixels, 8) * matrix.depth() * window.out_channels);
    const int64_t across = std::min(panels, ceil_div(threads, std::max<int64_t>(1, pixels / kFewestSharedPixels)));
    const int64_t down = std::max<int64_t>(1, threads / across);
    // The pixels are listed once for each part of the panels.
    share_pieces(across * pixels, across * down, matrix.cached_rows(), PackedMatrix::kRowUnit, [&] {
      return [&](int64_t begin, int64_t end) {
        const int64_t part = begin / pixels;
        compute(call, begin - part * pixels, end - part * pixels, panels * part / across, panels * (part + 1) / across);
      };
    });
  }

 private:
  void compute(const LayerCall& call, int64_t begin, int64_t end, int64_t first_panel, int64_t end_panel) const {
    const Window& window = call.window;
    const float* a = nullptr;
    int64_t a_stride = window.in_channels;
    if (call.gate == nullptr && is_identity(window.height) && is_identity(window.width)) {
      a = call.x + begin * a_stride;
    } else {
      thread_local KeptSpace space;
      a_stride = spread_stride(a_stride);
      float* const gathered = space.floats((end - begin) * a_stride);
      gather_pixels(call, begin, end, gathered, a_stride);
      a = gathered;
    }
    const int64_t panels = groups_[0].panels();
    for (int64_t group = first_panel / panels; group * panels < end_panel; ++group) {
      const PackedMatrix& matrix = groups_[group];
      const int64_t at = begin * window.out_channels + group * matrix.columns();
      matrix.multiply({.rows = end - begin,
                       .a = a + group * matrix.depth(),
                       .a_stride = a_stride,
                       .residual = call.residual != nullptr ? call.residual + at : nullptr,
                       .y = call.y + at,
                       .y_stride = window.out_channels},
                      std::max<int64_t>(0, first_panel - group * panels), std::min(panels, end_panel - group * panels));
    }
  }

  std::vector<PackedMatrix> groups_;
};

}  // namespace

std::unique_ptr<PreparedLayer> prepare_pointwise(const LayerSpec& spec, MatrixView weight) {
  return std::make_unique<PointwiseLayer>(spec, weight);
}

}  // namespace sampan::cpu::isa
