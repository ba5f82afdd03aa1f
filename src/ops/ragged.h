#pragma once

#include <span>

#include "graph/op.h"
#include "sampan/ops/ragged.h"

namespace sampan {

struct CheckedOffsets {
  Size rows;
  const char* caller = "";
  void map_sizes(SizeMap map) { map(rows); }
};
extern const Op kCheckedOffsets;

// Refuses a 0-d tensor.
Size row_count(const Tensor& x);
bool offsets_fit(std::span<const int64_t> offsets, int64_t rows);

}  // namespace sampan
