#pragma once

#include "sampan/tensor.h"

// Fixed patterns of indexing: shifts, repeats, triangles, diagonals and borders.
namespace sampan {

// No axes means the flattened tensor.
Tensor roll(const Tensor& x, const Shape& shifts, const Ints& axes = {});
Tensor repeat_interleave(const Tensor& x, Size repeats, int64_t axis);
// One count for each position on the axis.
Tensor repeat_interleave(const Tensor& x, const Tensor& repeats, int64_t axis);

Tensor tril(const Tensor& x, Size offset = 0);
Tensor triu(const Tensor& x, Size offset = 0);
Tensor eye(Size rows, Size columns, DType dtype = DType::kFloat32);
// A view, with the diagonal as its last axis.
Tensor diagonal(const Tensor& x, int64_t offset = 0, int64_t row_axis = 0, int64_t column_axis = 1);
// Square matrices that hold x's last axis on a diagonal and `fill` elsewhere.
Tensor diag_embed(const Tensor& x, int64_t offset = 0, int64_t row_axis = -2, int64_t column_axis = -1,
                  const Scalar& fill = 0);

enum class Border { kReflect, kReplicate, kCircular };
// Pads with x's own elements. `before` and `after` have a size for each axis. A negative one crops.
Tensor pad(const Tensor& x, const Shape& before, const Shape& after, Border border);

}  // namespace sampan
