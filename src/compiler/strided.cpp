#include "compiler/strided.h"

#include "core/tensor_state.h"
#include "graph/layout.h"
#include "ops/view.h"

namespace sampan::compiler {
namespace {

// Undefined if the strides do not allow it.
Tensor try_view(const Call& call, const Spec& output) {
  Placement placement{strides_of(call.input()), 0};
  if (!call.op.view(call, output, placement)) return {};
  return restride(call.input(), output.shape, placement.strides, output.shape.contains(0) ? 0 : placement.offset);
}

Tensor copy_as(const Tensor& x, const Spec& output, bool channels_last) {
  const Tensor copy = make_tensor(output, x.device());
  attach_storage(copy, channels_last);
  const Tensor target = try_view({kReshape, {&copy, 1}, NewShape{x.shape()}}, x.spec());
  if (!target.defined()) return copy_as(x, output, false);
  copy_into(x, target);
  return copy;
}

}  // namespace

bool has_channels_innermost(const Tensor& x) {
  return x.rank() == 4 && x.dim(1) > 1 && x.dim(3) > 1 && strides_of(x)[1] == 1;
}

Tensor view_of(const Call& call, const Spec& output) {
  if (Tensor view = try_view(call, output); view.defined()) return view;
  // Only a reshape gets here. One that ends a shuffle of channels leaves them innermost.
  const Tensor& x = call.input();
  return copy_as(x, output,
                 output.shape.size() == 4 && x.rank() > 4 && (strides_of(x)[1] == 1 || strides_of(x)[2] == 1));
}

}  // namespace sampan::compiler
