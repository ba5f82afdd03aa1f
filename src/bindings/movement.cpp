#include "sampan/ops/movement.h"

#include "bindings/bind.h"
#include "sampan/ops/creation.h"

namespace sampan::python {

void bind_movement(nb::module_& module) {
  bind(module, "full", full);
  bind(module, "full_like", full_like);
  bind(module, "iota", iota);

  bind(module, "reshape", reshape);
  bind(module, "reshape", [](const Tensor& x, const Shape& shape, bool zero_copies_size) {
    return reshape(x, zero_copies_size ? copy_zero_sizes(x, shape) : shape);
  });
  bind(module, "flatten", flatten);
  bind(module, "squeeze", squeeze);
  bind(module, "unsqueeze", unsqueeze);
  bind(module, "transpose", transpose);
  bind(module, "swap_axes", swap_axes);
  bind(module, "move_axis", move_axis);
  bind(module, "broadcast_to", broadcast_to);
  bind(module, "bitcast", bitcast);
  bind(module, "slice", [](const Tensor& x, int64_t axis, Size start, Size stop, int64_t step) {
    return slice(x, axis, start, stop, step);
  });
  bind(module, "select", [](const Tensor& x, int64_t axis, Size index) { return select(x, axis, index); });
  bind(module, "contiguous", contiguous);
  bind(module, "is_contiguous", is_contiguous);

  bind(module, "concat", concat);
  bind(module, "stack", stack);
  bind(module, "split", split);
  bind(module, "expand", expand);
  bind(module, "tile", tile);
  bind(module, "flip", flip);
  bind(module, "pad", pad);
}

}  // namespace sampan::python
