"""Moving the pixels of images: windows as columns, unpooling, shifts in time and affine grids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan import _C
from sampan._decorators import keywords
from sampan._errors import explained
from sampan._typing import ShapeLike, Tensor
from sampan.framework.mode import outside_autocast
from sampan.nn.functional._layout import FORMATS, check_spatial_axes, from_channels_first, per_axis, to_channels_first

__all__ = ["affine_grid", "fold", "max_unpool1d", "max_unpool2d", "max_unpool3d", "temporal_shift", "unfold"]

Sizes = int | Sequence[int]

singular_names = keywords(
    x="input",
    output_sizes="output_size",
    kernel_sizes="kernel_size",
    strides="stride",
    paddings="padding",
    dilations="dilation",
)


def _windows(op: str, kernel: Sizes, strides: Sizes, paddings: Sizes, dilations: Sizes) -> tuple[list[Any], ...]:
    has_all_sides = isinstance(paddings, Sequence) and len(paddings) == 4
    return (
        per_axis(op, "kernel_sizes", kernel, 2),
        per_axis(op, "strides", strides, 2),
        per_axis(op, "paddings", paddings, 4) if has_all_sides else per_axis(op, "paddings", paddings, 2) * 2,
        per_axis(op, "dilations", dilations, 2),
    )


@explained
def unfold(
    x: Tensor,
    kernel_sizes: Sizes,
    strides: Sizes = 1,
    paddings: Sizes = 0,
    dilations: Sizes = 1,
    name: str | None = None,
) -> Tensor:
    """The windows of images, as [batch, channels * window, windows]. Four paddings are top, left, bottom and right."""
    return _C.unfold_patches(x, *_windows("unfold", kernel_sizes, strides, paddings, dilations))


@singular_names
def fold(
    x: Tensor,
    output_sizes: Sizes,
    kernel_sizes: Sizes,
    strides: Sizes = 1,
    paddings: Sizes = 0,
    dilations: Sizes = 1,
    name: str | None = None,
) -> Tensor:
    """Adds windows, laid out as `unfold` gives them, into images."""
    size = per_axis("fold", "output_sizes", output_sizes, 2)
    return _C.fold_patches(x, size, *_windows("fold", kernel_sizes, strides, paddings, dilations))


def _max_unpool(
    axes: int, x: Tensor, indices: Tensor, kernel: Sizes, stride: Sizes | None, padding: Sizes, layout: str, size: Any
) -> Tensor:
    op = f"max_unpool{axes}d"
    check_spatial_axes(op, x, axes)
    x, indices = (to_channels_first(op, part, layout, FORMATS[axes]) for part in (x, indices))
    kernels, paddings = per_axis(op, "kernel_size", kernel, axes), per_axis(op, "padding", padding, axes)
    strides = kernels if stride is None else per_axis(op, "stride", stride, axes)
    least = [(n - 1) * s + k - 2 * p for n, s, k, p in zip(x.shape[2:], strides, kernels, paddings)]
    if size is not None:
        size = _C.to_sizes(size) if isinstance(size, Tensor) else list(size)
        if len(size) == axes + 2:
            size = size[2:] if layout[1] == "C" else size[1:-1]
        size = per_axis(op, "output_size", size, axes)
        if any(isinstance(a, int) and isinstance(b, int) and abs(a - b) >= s for a, b, s in zip(size, least, strides)):
            raise ValueError(f"{op}: output_size is {size}; it must be less than a stride from {least}")
    return from_channels_first(_C.max_unpool(x, indices, least if size is None else size), layout)


@explained
def max_unpool1d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    data_format: str = "NCL",
    output_size: ShapeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Sequences of zeros, with x at the `indices` that `max_pool1d` gave."""
    return _max_unpool(1, x, indices, kernel_size, stride, padding, data_format, output_size)


@explained
def max_unpool2d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    data_format: str = "NCHW",
    output_size: ShapeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Images of zeros, with x at the `indices` that `max_pool2d` gave."""
    return _max_unpool(2, x, indices, kernel_size, stride, padding, data_format, output_size)


@explained
def max_unpool3d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    data_format: str = "NCDHW",
    output_size: ShapeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Volumes of zeros, with x at the `indices` that `max_pool3d` gave."""
    return _max_unpool(3, x, indices, kernel_size, stride, padding, data_format, output_size)


@explained
def temporal_shift(
    x: Tensor, seg_num: int, shift_ratio: float = 0.25, name: str | None = None, data_format: str = "NCHW"
) -> Tensor:
    """In clips of `seg_num` images, takes `shift_ratio` of the channels from the image before, and from the next."""
    check_spatial_axes("temporal_shift", x, 2)
    x = to_channels_first("temporal_shift", x, data_format, FORMATS[2])
    return from_channels_first(_C.temporal_shift(x, seg_num, shift_ratio), data_format)


@explained
@outside_autocast
def affine_grid(theta: Tensor, out_shape: ShapeLike, align_corners: bool = True, name: str | None = None) -> Tensor:
    """The points for `grid_sample` that the matrices `theta` make of a regular grid, for an output of `out_shape`."""
    return _C.affine_grid(theta, out_shape, align_corners)
