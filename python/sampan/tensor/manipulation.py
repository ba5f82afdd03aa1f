"""The same elements under another shape, order or dtype. Most of these share their input's memory."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan import _C
from sampan._decorators import keywords, loose_sizes
from sampan._errors import explained
from sampan._shapes import surely_match
from sampan._typing import Axes, DTypeLike, ShapeLike, SizeLike, Tensor
from sampan.framework import dtypes
from sampan.tensor.attribute import checked_axis

__all__ = [
    "as_complex",
    "as_real",
    "broadcast_shape",
    "broadcast_shapes",
    "cast",
    "crop",
    "flatten",
    "moveaxis",
    "narrow",
    "permute",
    "ravel",
    "reshape",
    "slice",
    "squeeze",
    "strided_slice",
    "swapaxes",
    "swapdims",
    "transpose",
    "unflatten",
    "unsqueeze",
    "view",
    "view_as",
    "view_as_complex",
    "view_as_real",
]


@explained
def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    """A copy of x in that dtype. `Tensor.astype` makes no copy when x has it already."""
    result = _C.cast(x, dtype)
    return _C.clone(x) if result is x else result


@loose_sizes(1)
@keywords(x="input")
def reshape(x: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """x under a new shape, in which one -1 takes what is left and a 0 copies x's size at that place."""
    return _C.reshape(x, shape, True)


@loose_sizes(1)
@keywords(shape_or_dtype=("size", "dtype"))
def view(x: Tensor, shape_or_dtype: ShapeLike | DTypeLike, name: str | None = None) -> Tensor:
    """x under a new shape, or its bytes as another dtype."""
    if isinstance(shape_or_dtype, (dtypes.DataType, str, np.dtype, type)):
        return _C.bitcast(x, shape_or_dtype)
    return _C.reshape(x, shape_or_dtype, True)


@explained
def view_as(x: Tensor, other: Tensor, name: str | None = None) -> Tensor:
    """x under the shape of `other`."""
    return _C.reshape(x, other.shape)


@keywords(x="input", start_axis="start_dim", stop_axis="end_dim")
def flatten(x: Tensor, start_axis: int = 0, stop_axis: int = -1, name: str | None = None) -> Tensor:
    """x with a run of axes, both ends included, merged into one."""
    return _C.flatten(x, start_axis, stop_axis)


@explained
def ravel(input: Tensor) -> Tensor:
    """All the elements along one axis."""
    return _C.flatten(input, 0, -1)


@keywords(x="input", axis="dim", shape="sizes")
def unflatten(x: Tensor, axis: int, shape: Sequence[SizeLike] | Tensor, name: str | None = None) -> Tensor:
    """x with one axis split into several."""
    axis = checked_axis("unflatten", axis, x.ndim)
    return _C.reshape(x, [*x.shape[:axis], *_sizes(shape), *x.shape[axis + 1 :]])


@keywords(x="input", axis="dim")
def squeeze(x: Tensor, axis: Axes = None, name: str | None = None) -> Tensor:
    """x without those of the given axes, or of all its axes, that have size 1."""
    return _C.squeeze(x, axis)


@keywords(x="input", axis="dim")
def unsqueeze(x: Tensor, axis: Axes, name: str | None = None) -> Tensor:
    """x with axes of size 1 inserted, one after another."""
    return _C.unsqueeze(x, axis)


@keywords(x="input", perm=("dim0", "axis0"), name=("dim1", "axis1"))
def transpose(x: Tensor, perm: Sequence[int] | int, name: str | int | None = None) -> Tensor:
    """x with its axes in the order `perm`. `transpose(x, 0, 1)` swaps two axes."""
    if name is None or isinstance(name, str):
        return _C.transpose(x, perm)
    return _C.swap_axes(x, perm, name)


@loose_sizes(1)
@explained
def permute(input: Tensor, dims: Sequence[int]) -> Tensor:
    """`input` with its axes in the order `dims`."""
    return _C.transpose(input, dims)


@keywords(x="input")
def moveaxis(
    x: Tensor, source: int | Sequence[int], destination: int | Sequence[int], name: str | None = None
) -> Tensor:
    """x with some axes moved to new places, and the others in their old order."""
    sources, destinations = (
        [checked_axis("moveaxis", axis, x.ndim) for axis in np.atleast_1d(axes)] for axes in (source, destination)
    )
    if not len(sources) == len(set(sources)) == len(destinations) == len(set(destinations)):
        raise ValueError(f"moveaxis: {source} and {destination} must list equally many axes, each of them once")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources)):
        order.insert(place, axis)
    return _C.transpose(x, order[: x.ndim])


def _sizes(sizes: Any) -> Sequence[SizeLike]:
    return _C.to_sizes(sizes) if isinstance(sizes, Tensor) else sizes


def _sliced(op: str, x: Tensor, axes: Sequence[int], *bounds: ShapeLike) -> Tensor:
    columns = [_sizes(column) for column in bounds]
    if any(len(column) != len(axes) for column in columns):
        raise ValueError(f"{op}: there are {len(axes)} axes, and each needs one entry in every other list")
    for axis, start, stop, step in zip(axes, *columns):
        x = _C.slice(x, axis, start, stop, step)
    return x


@explained
def slice(input: Tensor, axes: Sequence[int], starts: ShapeLike, ends: ShapeLike) -> Tensor:
    """`start:end` of each of the axes, as Python slices a list."""
    return _sliced("slice", input, axes, starts, ends, [1] * len(axes))


@explained
def strided_slice(
    x: Tensor, axes: Sequence[int], starts: ShapeLike, ends: ShapeLike, strides: ShapeLike, name: str | None = None
) -> Tensor:
    """`start:end:stride` of each of the axes, as Python slices a list."""
    return _sliced("strided_slice", x, axes, starts, ends, strides)


@explained
def narrow(input: Tensor, dim: int, start: SizeLike, length: int) -> Tensor:
    """`length` indices of an axis, from `start` on."""
    size = input.shape[checked_axis("narrow", dim, input.ndim)]
    if isinstance(start, Tensor):
        start = _C.to_sizes(_C.reshape(start, [1]))[0]
    first = start + size if isinstance(start, int) and start < 0 else start
    if all(isinstance(value, int) for value in (first, length, size)) and not 0 <= first <= first + length <= size:
        raise IndexError(f"narrow: {length} indices from {start} do not fit axis {dim} of {list(input.shape)}")
    return _C.slice(input, dim, first, first + length, 1)


@explained
def broadcast_shape(x_shape: Sequence[int], y_shape: Sequence[int]) -> list[int]:
    """The shape of the result of an operation on tensors of these two shapes. A -1 stands for an unknown size."""
    rank = max(len(x_shape), len(y_shape))
    pairs = list(zip([1] * (rank - len(x_shape)) + list(x_shape), [1] * (rank - len(y_shape)) + list(y_shape)))
    if any(isinstance(a, int) and isinstance(b, int) and len({a, b} - {1, -1}) > 1 for a, b in pairs):
        raise ValueError(f"broadcast_shape: {list(x_shape)} and {list(y_shape)} do not broadcast")
    return [_broadcast_size(a, b) for a, b in pairs]


def _broadcast_size(a: Any, b: Any) -> Any:
    """A 1 gives way to any other size, and an unknown size to a known one."""
    if isinstance(a, _C.SymbolicSize) and isinstance(b, _C.SymbolicSize) and not surely_match([a], [b]):
        return _C.size_max(a, b) * _C.size_min(_C.size_min(a, b), 1)
    return max(a, b, key=lambda size: 1 if isinstance(size, _C.SymbolicSize) else {1: 0, -1: 1}.get(size, 2))


@explained
def as_real(x: Tensor, name: str | None = None) -> Tensor:
    """A view of complex numbers as pairs along a new last axis."""
    return _C.as_real(x)


@explained
def as_complex(x: Tensor, name: str | None = None) -> Tensor:
    """A view of the pairs along the last axis as complex numbers."""
    return _C.as_complex(x)


@explained
def view_as_real(input: Tensor) -> Tensor:
    """`as_real`."""
    return as_real(input)


@explained
def view_as_complex(input: Tensor) -> Tensor:
    """`as_complex`."""
    return as_complex(input)


@explained
def broadcast_shapes(*shapes: Sequence[int]) -> list[int]:
    """`broadcast_shape` of any number of shapes."""
    return functools.reduce(broadcast_shape, shapes, list[int]())


@explained
def crop(
    x: Tensor, shape: ShapeLike | None = None, offsets: ShapeLike | None = None, name: str | None = None
) -> Tensor:
    """A copy of the block of that shape that starts at `offsets`. A size of -1 runs to the end."""
    sizes: Any = [-1] * x.ndim if shape is None else _sizes(shape)
    starts: Any = [0] * x.ndim if offsets is None else _sizes(offsets)
    if not len(sizes) == len(starts) == x.ndim:
        raise ValueError(f"crop: shape and offsets must each have an entry for every axis of {list(x.shape)}")
    block = x
    for axis, pair in enumerate(zip(starts, sizes)):
        start, size = (_sizes(_C.reshape(value, [1]))[0] if isinstance(value, Tensor) else value for value in pair)
        if isinstance(start, int) and start < 0:
            raise ValueError(f"crop: an offset must not be negative, got {start}")
        block = narrow(block, axis, start, x.shape[axis] - start if (size == -1) is True else size)
    return _C.clone(block)


swapaxes = swapdims = transpose
