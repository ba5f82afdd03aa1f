#pragma once

#include "graph/op.h"

// What `apply` and in-place writes need of autograd, which defines these.
namespace sampan {

inline bool requires_grad(const Tensor& x) { return x.defined() && !x.stop_gradient() && is_inexact(x.dtype()); }

// Gives the differentiable outputs their history. `fusion` is what ran, if the op is elementwise.
void record_history(const Call& call, const Fusion* fusion, std::span<const Tensor> outputs);
// x takes over value's history. A gradient that x retained stays retained.
void adopt_history(const Tensor& x, const Tensor& value);
// After x's spec has changed: a leaf keeps its gradient and hooks, and any other history ends.
void respecify_history(const Tensor& x);
// x's spec and history without its memory. Ops on it record history and compute nothing.
Tensor without_data(const Tensor& x);

}  // namespace sampan
