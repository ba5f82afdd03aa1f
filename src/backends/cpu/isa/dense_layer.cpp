#include <algorithm>
#include <numeric>
#include <vector>

#include "backends/cpu/isa/convolution_direct.h"
#include "backends/cpu/isa/epilogue.h"
#include "backends/cpu/isa/layers.h"
#include "backends/cpu/isa/packed_filters.h"
#include "backends/cpu/isa/winograd.h"

namespace sampan::cpu::isa {
namespace {

void run_pass(const Pass& pass) {
  if (!winograd::run(pass)) direct::run(pass);
}

class DenseLayer final : public PreparedLayer {
 public:
  explicit DenseLayer(const LayerSpec& spec) : epilogue_(spec.epilogue) {
    const Window& window = spec.window;
    std::vector<int64_t> places(window.height.kernel * window.width.kernel);
    std::iota(places.begin(), places.end(), 0);
    const int64_t sources = window.in_channels / window.groups;
    const auto taps = std::ssize(places);
    filters_ = PackedFilters({spec.weight, sources, window.out_channels / window.groups, taps, sources * taps},
                             window.groups, places, spec.bias);
  }

  void run(const LayerCall& call) const override {
    const Window& window = call.window;
    run_pass({filters_,
              0,
              window,
              {window.height.output},
              {window.width.output},
              call.x,
              call.plane_stride,
              epilogue_,
              call.residual,
              call.y});
  }

  bool reads_planes() const override {
    constexpr int64_t kMostPlanes = 8;
    return filters_.sources() <= kMostPlanes && filters_.panels().back().fold == 1;
  }

 private:
  Epilogue epilogue_;
  PackedFilters filters_;
};

// NOTE [Phases]. The results of a transposed convolution at positions that are equal modulo the stride are a stride-1
// convolution with some of the taps, backwards, so it takes no multiplications by zero.
class AxisPhase {
 public:
  static int64_t count(const WindowAxis& axis) { return std::min(period(axis), axis.kernel); }

  AxisPhase(const WindowAxis& axis, int64_t lowest_tap)
      : axis_(axis), taps_(ceil_div(axis.kernel - lowest_tap, period(axis))), lowest_(lowest_tap) {}

  int64_t taps() const { return taps_; }
  int64_t tap(int64_t index) const { return lowest_ + (taps_ - 1 - index) * period(axis_); }

  Pass::Placement placement() const {
    return {axis_.output, (reach() % axis_.stride + axis_.stride) % axis_.stride, axis_.stride};
  }
  WindowAxis window() const {
    const int64_t start = placement().start;
    return {.input = axis_.input,
            .output = ceil_div(axis_.output - start, axis_.stride),
            .kernel = taps_,
            .pad = (reach() - start) / axis_.stride,
            .dilation = axis_.dilation * period(axis_) / axis_.stride};
  }

 private:
  static int64_t period(const WindowAxis& axis) { return axis.stride / std::gcd(axis.stride, axis.dilation); }
  int64_t reach() const { return tap(0) * axis_.dilation - axis_.pad; }

  WindowAxis axis_;
  int64_t taps_;
  int64_t lowest_;
};

template <class Visit>
void for_each_phase(const Window& window, Visit visit) {
  for (int64_t y = 0; y < AxisPhase::count(window.height); ++y) {
    for (int64_t x = 0; x < AxisPhase::count(window.width); ++x) {
      visit(AxisPhase(window.height, y), AxisPhase(window.width, x));
    }
  }
}

class TransposedLayer final : public PreparedLayer {
 public:
  explicit TransposedLayer(const LayerSpec& spec) : epilogue_(spec.epilogue) {
    const Window& window = spec.window;
    std::vector<int64_t> places(window.height.kernel * window.width.kernel);
    int64_t placed = 0;
    for_each_phase(window, [&](const AxisPhase& row, const AxisPhase& column) {
      for (int64_t y = 0; y < row.taps(); ++y) {
        for (int64_t x = 0; x < column.taps(); ++x) places[row.tap(y) * window.width.kernel + column.tap(x)] = placed++;
      }
    });
    const int64_t results = window.out_channels / window.groups;
    filters_ = PackedFilters({spec.weight, window.in_channels / window.groups, results, results * placed, placed},
                             window.groups, places, spec.bias);
  }

  void run(const LayerCall& call) const override {
    const Window& window = call.window;
    Pass pass{filters_, 0, window,    {window.height.output}, {window.width.output},
              call.x,   0, epilogue_, call.residual,          call.y};
    if (AxisPhase::count(window.height) < window.height.stride ||
        AxisPhase::count(window.width) < window.width.stride) {
      // Some results have no tap at all.
      pass.window.height = {.output = window.height.output, .kernel = 0};
      pass.window.width = {.output = window.width.output, .kernel = 0};
      direct::run(pass);
    }
    for_each_phase(window, [&](const AxisPhase& row, const AxisPhase& column) {
      pass.window.height = row.window();
      pass.window.width = column.window();
      pass.rows = row.placement();
      pass.columns = column.placement();
      if (pass.pixels() > 0) run_pass(pass);
      pass.first_tap += pass.taps();
    });
  }

 private:
  Epilogue epilogue_;
  PackedFilters filters_;
};

// A transposed layer that turns each pixel into a run of its own along the width. Such a run is one wider pixel.
class WideningLayer final : public PreparedLayer {
 public:
  explicit WideningLayer(const LayerSpec& spec) : run_length_(spec.window.width.kernel) {
    const int64_t results = spec.window.out_channels, height = spec.window.height.kernel;
    std::vector<float> weight, bias;
    weight.reserve(spec.window.in_channels * run_length_ * results * height);
    for (int64_t source = 0; source < spec.window.in_channels; ++source) {
      for (int64_t x = 0; x < run_length_; ++x) {
        const float* from = spec.weight + source * results * height * run_length_ + x;
        for (int64_t i = 0; i < results * height; ++i) weight.push_back(from[i * run_length_]);
      }
    }
    for (int64_t x = 0; x < run_length_; ++x) bias.insert(bias.end(), spec.bias, spec.bias + results);
    // A tile of narrow pixels is one or two vectors, and would wait for its activation.
    if (run_length_ * results <= kLanes / 4) late_epilogue_ = spec.epilogue;
    wide_ =
        std::make_unique<TransposedLayer>(LayerSpec{.window = widened(spec.window),
                                                    .epilogue = late_epilogue_.is_empty() ? spec.epilogue : Epilogue(),
                                                    .weight = weight.data(),
                                                    .bias = bias.data()});
  }

  void run(const LayerCall& call) const override {
    LayerCall wide = call;
    wide.window = widened(call.window);
    wide_->run(wide);
    if (late_epilogue_.is_empty()) return;
    const Window& window = call.window;
    constexpr int64_t kGrain = 1 << 14;
    parallel_for(window.batch * window.height.output * window.width.output * window.out_channels, kGrain,
                 [&](int64_t begin, int64_t end) {
                   finish_in_place(late_epilogue_, call.y + begin,
                                   call.residual != nullptr ? call.residual + begin : nullptr, end - begin);
                 });
  }

 private:
  Window widened(Window window) const {
    window.out_channels *= run_length_;
    window.width = {.input = window.width.input, .output = window.width.input};
    return window;
  }

  int64_t run_length_;
  Epilogue late_epilogue_;
  std::unique_ptr<TransposedLayer> wide_;
};

}  // namespace

std::unique_ptr<PreparedLayer> prepare_dense(const LayerSpec& spec) {
  if (!spec.transposed) return std::make_unique<DenseLayer>(spec);
  const WindowAxis& width = spec.window.width;
  if (spec.unpadded_width && width.kernel == width.stride && width.dilation == 1 && spec.window.groups == 1) {
    return std::make_unique<WideningLayer>(spec);
  }
  return std::make_unique<TransposedLayer>(spec);
}

}  // namespace sampan::cpu::isa
