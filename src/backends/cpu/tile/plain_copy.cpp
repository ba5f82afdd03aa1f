#include "backends/cpu/tile/plain_copy.h"

#include <bit>

#include "backends/cpu/instruction_set.h"
#include "backends/cpu/isa/movement_table.h"
#include "backends/cpu/runs.h"

namespace sampan::cpu {

bool copy_directly(const Walk& walk) {
  const Stream &in = walk.streams[0], &out = walk.streams[1];
  const int down = walk.dims.size() - 2, across = down + 1;
  const int64_t item = out.item_size, rows = walk.dims[down], columns = walk.dims[across];
  const bool by_rows = in.strides[across] == 1;
  const bool transposes = in.strides[down] == 1 && in.strides[across] != 0 && item <= 8;
  if (out.strides[across] != 1 || !(by_rows || transposes) || in.data == out.data) return false;
  const auto transpose = by_rows ? nullptr : isa_kernels().movement->transpose[std::countr_zero(uint64_t(item))];
  Ints index(down);
  int64_t source = 0, target = 0;
  for (int axis = 0; axis >= 0;) {
    std::byte* to = out.data + target * item;
    const std::byte* from = in.data + source * item;
    if (by_rows) {
      copy_rows(to, out.strides[down] * item, from, in.strides[down] * item, rows, columns * item);
    } else {
      transpose({to, out.strides[down], from, in.strides[across], rows, columns});
    }
    for (axis = down - 1; axis >= 0; --axis) {
      const int64_t steps = ++index[axis] < walk.dims[axis] ? 1 : 1 - std::exchange(index[axis], 0);
      source += steps * in.strides[axis];
      target += steps * out.strides[axis];
      if (index[axis] != 0) break;
    }
  }
  return true;
}

}  // namespace sampan::cpu
