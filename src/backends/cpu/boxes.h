#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>
#include <vector>

#include "backends/cpu/kernels.h"

namespace sampan::cpu {

template <auto kFloat, auto kDouble>
void by_precision(const Call& call, Outputs outputs) {
  (first_input_is_float32(call) ? kFloat : kDouble)(call, outputs);
}

// Where each image's rows start, and then `rows`. Refuses counts that are negative or have another sum.
std::vector<int64_t> image_starts(const char* op, const Tensor& counts, int64_t rows);

// The intersection over union of two polygons whose edges do not cross, given as x, y, x, y...
double polygon_overlap(std::span<const double> a, std::span<const double> b);

// Zero if the box is inside out. `margin` is added to each side.
template <class T>
T area_of(const T* box, T margin) {
  return box[2] < box[0] || box[3] < box[1] ? 0 : (box[2] - box[0] + margin) * (box[3] - box[1] + margin);
}

// Boxes, or polygons if they have more than 4 coordinates, that others are compared with.
template <class T>
class BoxSet {
 public:
  BoxSet(int64_t width, bool normalized) : width_(static_cast<size_t>(width)), margin_(normalized ? 0 : 1) {}

  void add(const T* coordinates) {
    const std::array<T, 4> box = bounds_of(coordinates);
    const size_t lane = count_++ % kLanes;
    // Spare lanes repeat a member, so they change no answer.
    if (lane == 0) packs_.push_back(repeated(box));
    for (size_t i = 0; i < 4; ++i) packs_.back().edges[i][lane] = box[i];
    packs_.back().area[lane] = area_of(box.data(), margin_);
    if (width_ > 4) polygons_.insert(polygons_.end(), coordinates, coordinates + width_);
  }

  // The intersection over union with each member, until the next call. It is NaN for two that touch and have no area.
  std::span<const T> overlaps(const T* coordinates) {
    const Pack box = repeated(bounds_of(coordinates));
    overlaps_.resize(packs_.size() * kLanes);
    for (size_t i = 0; i < packs_.size(); ++i) {
      const Lanes lanes = overlap(box, packs_[i]);
      std::memcpy(&overlaps_[i * kLanes], &lanes, sizeof(lanes));
    }
    if (width_ > 4) refine(std::vector<double>(coordinates, coordinates + width_));
    return {overlaps_.data(), count_};
  }

  // Whether `test` holds for any of those. It must work on vectors as well as numbers.
  template <class Test>
  bool any_overlap(const T* coordinates, Test test) {
    if (width_ > 4) return std::ranges::any_of(overlaps(coordinates), test);
    const Pack box = repeated(bounds_of(coordinates));
    return std::ranges::any_of(packs_, [&](const Pack& pack) {
      const auto halves = std::bit_cast<std::array<uint64_t, 2>>(test(overlap(box, pack)));
      return (halves[0] | halves[1]) != 0;
    });
  }

 private:
  using Lanes [[gnu::vector_size(16)]] = T;
  static constexpr size_t kLanes = 16 / sizeof(T);
  struct Pack {
    Lanes edges[4];
    Lanes area;
  };

  Pack repeated(const std::array<T, 4>& box) const {
    const Lanes none{};
    return {{box[0] + none, box[1] + none, box[2] + none, box[3] + none}, area_of(box.data(), margin_) + none};
  }

  Lanes overlap(const Pack& a, const Pack& b) const {
    const auto& [left, top, right, bottom] = a.edges;
    const auto& [x0, y0, x1, y1] = b.edges;
    const Lanes across = (x1 < right ? x1 : right) - (x0 > left ? x0 : left) + margin_;
    const Lanes down = (y1 < bottom ? y1 : bottom) - (y0 > top ? y0 : top) + margin_;
    const Lanes shared = across * down;
    const auto apart = (x0 > right) | (x1 < left) | (y0 > bottom) | (y1 < top);
    return apart ? Lanes{} : shared / (a.area + b.area - shared);
  }

  std::array<T, 4> bounds_of(const T* points) const {
    if (width_ == 4) return {points[0], points[1], points[2], points[3]};
    std::array<T, 4> box{points[0], points[1], points[0], points[1]};
    for (size_t i = 2; i < width_; ++i) {
      box[i % 2] = std::min(box[i % 2], points[i]);
      box[i % 2 + 2] = std::max(box[i % 2 + 2], points[i]);
    }
    return box;
  }

  // Polygons can meet only where their bounds do.
  void refine(const std::vector<double>& polygon) {
    for (size_t i = 0; i < count_; ++i) {
      if (overlaps_[i] != 0) overlaps_[i] = static_cast<T>(polygon_overlap(polygon, {&polygons_[i * width_], width_}));
    }
  }

  size_t width_;
  T margin_;
  size_t count_ = 0;
  std::vector<Pack> packs_;
  std::vector<double> polygons_;
  std::vector<T> overlaps_;
};

}  // namespace sampan::cpu
