#pragma once

#include "sampan/tensor.h"

// Moving the pixels of images [batch, channels, ...].
namespace sampan {

// Each has a size for the rows and one for the columns. The padding has two more, for the bottom and the right.
struct PatchOptions {
  Ints kernel;
  Ints stride{1, 1};
  Ints padding{0, 0, 0, 0};
  Ints dilation{1, 1};
};

// [batch, channels * places in a window, windows]
Tensor unfold_patches(const Tensor& x, const PatchOptions& options);
// Its adjoint, which adds the patches into images of `size`.
Tensor fold_patches(const Tensor& x, const Shape& size, const PatchOptions& options);

// Zeros with the spatial `size`, and x at the `indices` that max_pool gave.
Tensor max_unpool(const Tensor& x, const Tensor& indices, const Shape& size);

// The batch holds clips of `frames` frames. A `ratio` of the channels comes from the frame before, and as many from
// the next.
Tensor temporal_shift(const Tensor& x, Size frames, double ratio);

// The points for grid_sample that the matrices `theta` make of a regular grid over an image of that `shape`.
Tensor affine_grid(const Tensor& theta, const Shape& shape, bool align_corners);

}  // namespace sampan
