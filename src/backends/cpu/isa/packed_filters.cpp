#include "backends/cpu/isa/packed_filters.h"

#include <algorithm>

namespace sampan::cpu::isa {

PackedFilters::PackedFilters(const WeightView& weights, int64_t groups, std::span<const int64_t> places,
                             const float* bias)
    : sources_(weights.sources),
      results_(weights.results),
      depth_(std::ssize(places) * sources_),
      panels_(panels_of(sources_, results_)),
      width_(panels_.back().first + panels_.back().width()),
      data_(floats(groups * width_ * depth_)),
      bias_(groups * results_ + int64_t{2} * kLanes) {
  if (bias != nullptr) std::copy_n(bias, groups * results_, bias_.begin());
  constexpr int64_t kGrain = 16384;
  const auto count = std::ssize(panels_);
  parallel_for(groups * count, ceil_div(kGrain, depth_ * panels_[0].width()), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) pack_panel(weights, i / count, panels_[i % count], places);
  });
}

void PackedFilters::pack_panel(const WeightView& weights, int64_t group, const Panel& panel,
                               std::span<const int64_t> places) const {
  const auto taps = std::ssize(places);
  const float* from = weights.data + group * depth_ * results_ + panel.first * weights.result_stride;
  float* const to = start(group, panel);
  const int64_t width = panel.width(), tap_size = sources_ * width;
  if (panel.fold > 1) {
    if (panel.columns < width) std::fill_n(to, taps * tap_size, 0.0F);
    for (int64_t source = 0; source < sources_; ++source) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const float* filters = from + source * weights.source_stride + tap;
        float* row = to + places[tap] * tap_size + panel.index(source, 0);
        for (int64_t j = 0; j < panel.columns; ++j) row[j * panel.fold] = filters[j * weights.result_stride];
      }
    }
    return;
  }
  if (taps == 1)
    return pack_rows({from, weights.source_stride, weights.result_stride}, sources_, panel.columns, to, width);
  // Where one source's taps follow another's, a transposition runs on from one to the next.
  const int64_t run = weights.source_stride == taps ? kLanes : 1;
  const int64_t ahead = std::max<int64_t>(run, 4) * weights.source_stride;
  for (int64_t first = 0; first < sources_; first += run) {
    const int64_t length = std::min(run, sources_ - first) * taps;
    for (int64_t column = 0; column < panel.columns; column += kLanes) {
      const int64_t lanes = std::min<int64_t>(kLanes, panel.columns - column);
      const float* filters = from + first * weights.source_stride + column * weights.result_stride;
      float* row = to + first * width + column;
      for (int64_t done = 0, tap = 0; done < length; done += kLanes) {
        for (int lane = 0; lane < kLanes; ++lane)
          __builtin_prefetch(filters + lane * weights.result_stride + done + ahead, 0, 2);
        const int64_t count = std::min<int64_t>(kLanes, length - done);
        Vec vectors[kLanes];
        if (lanes == kLanes) {
          load_taps(filters + done, weights.result_stride, kLanes, count, vectors);
        } else {
          load_taps(filters + done, weights.result_stride, lanes, count, vectors);
        }
        for (int64_t i = 0; i < count; ++i) {
          float* const target = row + places[tap] * tap_size;
          __builtin_prefetch(target + std::max<int64_t>(run, 4) * width, 0, 2);
          store(target, vectors[i]);
          if (++tap < taps) continue;
          tap = 0;
          row += width;
        }
      }
    }
  }
}

}  // namespace sampan::cpu::isa
