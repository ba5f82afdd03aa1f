"""Reductions over some axes, or over all of them when none is given."""

from __future__ import annotations

from sampan import _C
from sampan._decorators import along_axis, keywords, store
from sampan._errors import explained
from sampan._shapes import may_match
from sampan._typing import Axes, DTypeLike, Tensor
from sampan.framework import dtypes

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "count_nonzero",
    "logsumexp",
    "max",
    "min",
    "nansum",
    "prod",
    "reduce_as",
    "sum",
]


@along_axis
def sum(
    x: Tensor, axis: Axes = None, dtype: DTypeLike | None = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The sum, in `dtype` if given; booleans and integers otherwise give int64. `sum(x, 1, True)` keeps the axis."""
    if dtype is None:
        return _C.sum(x, axis, keepdim)
    if isinstance(dtype, bool):
        return _C.sum(x, axis, dtype)
    return _C.cast(_C.sum(_C.cast(x, dtype), axis, keepdim), dtype)


@keywords(x="input", axis="dim")
def prod(
    x: Tensor,
    axis: Axes = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The product, in `dtype` if given."""
    if dtype is None and x.dtype is not dtypes.int32:
        return store(out, _C.prod(x, axis, keepdim))
    dtype = x.dtype if dtype is None else dtype
    return store(out, _C.cast(_C.prod(_C.cast(x, dtype), axis, keepdim), dtype))


def max(x: Tensor, axis: Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The greatest element. Elements that tie for it share the gradient."""
    return _C.max(x, axis, keepdim)


def min(x: Tensor, axis: Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The least element. Elements that tie for it share the gradient."""
    return _C.min(x, axis, keepdim)


@along_axis
def amax(x: Tensor, axis: Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The greatest element. Elements that tie for it share the gradient."""
    return _C.max(x, axis, keepdim)


@along_axis
def amin(x: Tensor, axis: Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The least element. Elements that tie for it share the gradient."""
    return _C.min(x, axis, keepdim)


@along_axis
def all(x: Tensor, axis: Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """Whether every element is nonzero."""
    return _C.all(x, axis, keepdim)


@along_axis
def any(x: Tensor, axis: Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """Whether some element is nonzero."""
    return _C.any(x, axis, keepdim)


@along_axis
def logsumexp(x: Tensor, axis: Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """log(sum(exp(x))), without overflow."""
    return _C.logsumexp(x, axis, keepdim)


@along_axis
def count_nonzero(x: Tensor, axis: Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """How many elements are nonzero."""
    return _C.sum(_C.cast(x, dtypes.bool_), axis, keepdim)


@along_axis
def nansum(
    x: Tensor, axis: Axes = None, dtype: DTypeLike | None = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The sum, passing over NaN."""
    return sum(_C.where(_C.isnan(x), _C.full([], 0, x.dtype), x), axis, dtype, keepdim)


@explained
def reduce_as(x: Tensor, target: Tensor, name: str | None = None) -> Tensor:
    """x summed over the axes along which `target` would be broadcast to x's shape."""
    extra = x.ndim - target.ndim
    sizes = [1] * extra + list(target.shape)
    axes = [axis for axis, size in enumerate(sizes) if (size == 1) is True]
    if extra < 0 or not may_match([1 if axis in axes else size for axis, size in enumerate(x.shape)], sizes):
        raise ValueError(f"reduce_as: {list(target.shape)} does not broadcast to {list(x.shape)}")
    return _C.reshape(_C.sum(x[None], [0, *(axis + 1 for axis in axes)], False), target.shape)
