#include "backends/cpu/isa/halves.h"

namespace sampan::cpu::isa {
namespace {

template <class Half>
void widen_rows(const HalfMatrix& from, float* to) {
  const auto [data, is_bfloat16, rows, columns, row_stride, column_stride] = from;
  const int64_t whole = column_stride == 1 ? columns / kLanes * kLanes : 0;
  for (int64_t row = 0; row < rows; ++row, to += columns) {
    const auto* source = reinterpret_cast<const Half*>(data) + row * row_stride;
    for (int64_t at = 0; at < whole; at += kLanes) {
      __builtin_prefetch(source + 2 * row_stride + at, 0, 2);
      convert_lanes(source + at, to + at);
    }
    for (int64_t at = whole; at < columns; ++at) to[at] = static_cast<float>(source[at * column_stride]);
  }
}

}  // namespace

void widen_matrix(const HalfMatrix& from, float* to) {
  from.is_bfloat16 ? widen_rows<BFloat16>(from, to) : widen_rows<Float16>(from, to);
}

}  // namespace sampan::cpu::isa
