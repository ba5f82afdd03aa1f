#pragma once

#include "core/tensor_state.h"
#include "graph/op.h"

// NOTE [Views]
// A view remembers the view ops that lead to it from its root. A write through it is, to autograd and to capture, a new
// value of the root, made by undoing those ops with `write_back`. Every view of a root that was given a new value is
// stale, and gets its history again by repeating its ops when it is next used.
namespace sampan {

struct ViewLink final : Chained {
  Tensor root;
  // The root as it was when the first view was taken; `reshape_` and `transpose_` may change it later.
  Shape root_shape;
  Ints root_strides;
  Ref<ViewLink> parent;
  const Op* op = nullptr;
  Attributes attributes;
  uint32_t rewrites_seen = 0;
};

// Null if x is not a view, or its root has moved on to other memory.
ViewLink* view_link(const Tensor& x);
void link_view(const Call& call, const Tensor& view);

void refresh_stale_view(const Tensor& x);
inline void refresh_view(const Tensor& x) {
  if (x.defined() && state_of(x).view) refresh_stale_view(x);
}

// `root` as it would be after `value` was written through the view.
Tensor written_root(const ViewLink& view, const Tensor& root, Tensor value);

// Whether nothing but the handle x can see its memory.
bool owns_memory_alone(const Tensor& x);

}  // namespace sampan
