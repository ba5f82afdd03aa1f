"""Tensors with a slice, a diagonal or the elements under a mask replaced."""

from __future__ import annotations

from collections.abc import Sequence

from sampan import _C
from sampan._decorators import keywords
from sampan._errors import explained
from sampan._shapes import may_match
from sampan._typing import Number, ShapeLike, Tensor
from sampan.framework import dtypes
from sampan.tensor.manipulation import broadcast_shape, strided_slice

__all__ = [
    "block_diag",
    "diagonal_scatter",
    "fill_diagonal_",
    "fill_diagonal_tensor",
    "fill_diagonal_tensor_",
    "masked_scatter",
    "select_scatter",
    "slice_scatter",
]


def _replace(op: str, part: Tensor, values: Tensor) -> None:
    if not may_match(part.shape, values.shape):
        raise ValueError(f"{op}: the values are {list(values.shape)}, and their place is {list(part.shape)}")
    _C.assign(part, values)


@keywords(x="input", values="src", axis="dim")
def select_scatter(x: Tensor, values: Tensor, axis: int, index: int, name: str | None = None) -> Tensor:
    """x with `values` at one index of an axis."""
    result = _C.clone(x)
    _replace("select_scatter", _C.select(result, axis, index), values)
    return result


@explained
def slice_scatter(
    x: Tensor,
    value: Tensor,
    axes: Sequence[int],
    starts: ShapeLike,
    ends: ShapeLike,
    strides: ShapeLike,
    name: str | None = None,
) -> Tensor:
    """x with `value` broadcast into what `strided_slice` would read."""
    result = _C.clone(x)
    _C.assign(strided_slice(result, axes, starts, ends, strides), value)
    return result


@keywords(x="input", y="src", axis1="dim1", axis2="dim2")
def diagonal_scatter(
    x: Tensor, y: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Tensor:
    """x with y in place of what `diagonal` would read."""
    result = _C.clone(x)
    _replace("diagonal_scatter", _C.diagonal(result, offset, axis1, axis2), y)
    return result


@explained
def fill_diagonal_tensor_(
    x: Tensor, y: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, name: str | None = None
) -> Tensor:
    """Write y to a diagonal of x."""
    _replace("fill_diagonal_tensor_", _C.diagonal(x, offset, dim1, dim2), y)
    return x


@explained
def fill_diagonal_tensor(
    x: Tensor, y: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, name: str | None = None
) -> Tensor:
    """The same as `diagonal_scatter`."""
    return diagonal_scatter(x, y, offset, dim1, dim2)


@keywords(value="fill_value")
def fill_diagonal_(x: Tensor, value: Number, offset: int = 0, wrap: bool = False, name: str | None = None) -> Tensor:
    """Set the elements whose indices are all equal, but that the last is `offset` more.

    With `wrap`, a tall matrix starts the diagonal again after each gap of one row.
    """
    if x.ndim < 2 or (x.ndim > 2 and not may_match(x.shape[1:], x.shape[:-1])):
        raise ValueError(f"fill_diagonal_: x must be a matrix or have equal sizes, but it is {list(x.shape)}")
    matrix, width = x, x.shape[-1]
    while matrix.ndim > 2:
        matrix = _C.move_axis(_C.diagonal(matrix, 0, 0, 1), -1, 0)
    if not wrap:
        _C.assign(_C.diagonal(matrix[:width], offset, 0, 1), value)
        return x
    rows = _C.iota(matrix.shape[0], dtypes.int64)
    columns = rows % (width + 1) + offset
    rows = rows[(columns >= 0) & (columns < width + min(offset, 0))]
    matrix[rows, columns[rows]] = value
    return x


@keywords(x="input", value="source")
def masked_scatter(x: Tensor, mask: Tensor, value: Tensor, name: str | None = None) -> Tensor:
    """x with the first elements of `value`, in order, where the mask is true."""
    if mask.dtype is not dtypes.bool_:
        raise TypeError(f"masked_scatter: the mask must be bool, not {dtypes.dtype_name(mask.dtype)}")
    shape = broadcast_shape(x.shape, mask.shape)
    x, mask = _C.broadcast_to(x, shape), _C.broadcast_to(mask, shape)
    places = _C.flatten(_C.nonzero(_C.flatten(mask, 0, -1)), 0, -1)
    needed, given = places.shape[0], value.shape.numel()
    if isinstance(needed, int) and isinstance(given, int) and needed > given:
        raise ValueError(f"masked_scatter: the mask names {needed} elements, but value has {given}")
    values = _C.slice(_C.flatten(value, 0, -1), 0, 0, needed, 1)
    return _C.reshape(_C.flatten(x, 0, -1).scatter(places, values), x.shape)


@explained
def block_diag(inputs: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The matrices along a diagonal, with zeros around them. A vector counts as a row."""
    if not len(inputs) or any(block.ndim > 2 for block in inputs):
        raise ValueError(f"block_diag: expected matrices, got shapes {[list(block.shape) for block in inputs]}")
    blocks = [_C.reshape(block, [1] * (2 - block.ndim) + block.shape) for block in inputs]
    bands, before, after = [], 0, sum(block.shape[1] for block in blocks)
    for block in blocks:
        after -= block.shape[1]
        bands.append(_C.pad(block, [0, before], [0, after], 0))
        before += block.shape[1]
    return _C.concat(bands, 0)
