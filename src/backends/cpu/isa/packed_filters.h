// A convolution's weights and bias, in the one form that both the direct method and Winograd's read.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/isa/convolution_weights.h"
#include "backends/cpu/isa/filter_tile.h"

namespace sampan::cpu::isa {

// Each group has the same panels. A panel's rows follow the taps, and then the source channels.
class PackedFilters {
 public:
  PackedFilters() = default;
  // Tap t of the weights becomes tap `places[t]`. The bias may be null.
  PackedFilters(const WeightView& weights, int64_t groups, std::span<const int64_t> places, const float* bias);

  int64_t sources() const { return sources_; }
  int64_t results() const { return results_; }
  // The results, with their padding.
  int64_t width() const { return width_; }
  std::span<const Panel> panels() const { return panels_; }

  // `row` is a multiple of the panel's fold.
  const float* at(int64_t group, const Panel& panel, int64_t row) const {
    return start(group, panel) + row * panel.width();
  }
  // Readable for a vector past its end.
  const float* bias() const { return bias_.data(); }

 private:
  float* start(int64_t group, const Panel& panel) const {
    return data_.as<float>() + (group * width_ + panel.first) * depth_;
  }
  void pack_panel(const WeightView& weights, int64_t group, const Panel& panel, std::span<const int64_t> places) const;

  int64_t sources_ = 0;
  int64_t results_ = 0;
  int64_t depth_ = 0;
  std::vector<Panel> panels_;
  int64_t width_ = 0;
  Scratch data_;
  std::vector<float> bias_;
};

// One convolution by some of the taps: a whole layer, or a phase of a transposed one (NOTE [Phases]).
struct Pass {
  // Result `i` along an axis goes to position `start + i * step`, of `size`.
  struct Placement {
    int64_t size;
    int64_t start = 0;
    int64_t step = 1;
  };

  const PackedFilters& filters;
  int64_t first_tap;
  // Here `pad` may be negative, and a kernel empty.
  Window window;
  Placement rows;
  Placement columns;
  const float* x;
  // As in a LayerCall.
  int64_t plane_stride;
  const Epilogue& epilogue;
  const float* residual;
  float* y;

  int64_t pixels() const { return window.batch * window.height.output * window.width.output; }
  int64_t taps() const { return window.height.kernel * window.width.kernel; }
};

}  // namespace sampan::cpu::isa
