#pragma once

#include <algorithm>
#include <cstdint>

#include "sampan/tensor.h"

namespace sampan::cpu {

// A row-major tensor seen as [outer, length, inner]. A lane runs along the middle axis.
struct Lanes {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  Lanes(const Tensor& x, int axis) : length(x.dim(axis)) {
    for (int i = 0; i < axis; ++i) outer *= x.dim(i);
    for (int i = axis + 1; i < x.rank(); ++i) inner *= x.dim(i);
  }

  int64_t count() const { return outer * inner; }
  // Where a lane starts in a tensor that is like this one but has `size` on the middle axis.
  int64_t start(int64_t lane, int64_t size) const { return lane / inner * size * inner + lane % inner; }
};

// How many items of `work` light steps each are worth a thread.
inline int64_t items_per_thread(int64_t work) {
  constexpr int64_t kSteps = 1 << 15;
  return std::max<int64_t>(kSteps / std::max<int64_t>(work, 1), 1);
}

}  // namespace sampan::cpu
