"""Means, spreads and shares."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan import _C
from sampan._decorators import along_axis, keywords
from sampan._typing import Axes, DTypeLike, Tensor
from sampan.framework import dtypes
from sampan.tensor.attribute import checked_axis
from sampan.tensor.reduction import nansum

__all__ = ["mean", "nanmean", "softmax", "std", "var"]


@along_axis
def mean(
    x: Tensor, axis: Axes = None, keepdim: bool = False, name: str | None = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The mean, in `dtype` if given."""
    if dtype is None:
        return _C.mean(x, axis, keepdim)
    return _C.cast(_C.mean(_C.cast(x, dtype), axis, keepdim), dtype)


@along_axis
def nanmean(x: Tensor, axis: Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The mean, passing over NaN."""
    wide = _widened(x)
    return _narrowed(nansum(wide, axis, None, keepdim) / _C.cast(_C.sum(~_C.isnan(x), axis, keepdim), wide.dtype), x)


def _widened(x: Tensor) -> Tensor:
    return _C.cast(x, dtypes.float32) if x.dtype in dtypes.NARROW_FLOATS else x


def _narrowed(result: Tensor, like: Tensor) -> Tensor:
    return _C.cast(result, like.dtype) if like.dtype in dtypes.NARROW_FLOATS else result


def _variance(op: str, x: Tensor, axis: Axes, correction: float, keepdim: bool) -> Tensor:
    listed = [] if axis is None else np.atleast_1d(axis).tolist()
    axes = [checked_axis(op, reduced, x.ndim) for reduced in listed]
    x = _widened(x)
    deviation = x - _C.mean(x, axes, True)
    squares = _C.real(deviation * _C.conj(deviation)) if x.dtype in dtypes.COMPLEX else _C.square(deviation)
    total = _C.sum(squares, axes, keepdim)
    count = math.prod(x.shape[reduced] for reduced in axes) if axes and x.ndim else x.shape.numel()
    if isinstance(count, int):
        return total / max(count - correction, 0)
    return total / _C.maximum(_C.full([], -correction, total.dtype) + count, 0)


@along_axis
def var(
    x: Tensor,
    axis: Axes = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    correction: float = 1,
) -> Tensor:
    """The sum of squared deviations over the count less `correction`, which `unbiased=False` sets to 0."""
    if unbiased is not None and correction != 1:
        raise ValueError("var: give unbiased or correction, not both")
    return _narrowed(_variance("var", x, axis, correction if unbiased is None else int(unbiased), keepdim), x)


@along_axis
def std(x: Tensor, axis: Axes = None, unbiased: bool = True, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The square root of `var`."""
    return _narrowed(_C.sqrt(_variance("std", x, axis, int(unbiased), keepdim)), x)


@keywords(out=True)
def softmax(input: Tensor, dim: int | None = None, dtype: DTypeLike | None = None, _stacklevel: Any = 3) -> Tensor:
    """exp(input), scaled to sum to one along `dim`: by default 0 for 0, 1 or 3 axes, and otherwise 1."""
    if isinstance(dtype, int):
        # The place of PyTorch's `_stacklevel`, which `dtype` then follows.
        dtype = None if isinstance(_stacklevel, int) else _stacklevel
    axis = int(input.ndim not in (0, 1, 3)) if dim is None else dim
    return _C.softmax(input if dtype is None else _C.cast(input, dtype), axis)
