"""Running sums, products and extremes."""

from __future__ import annotations

from sampan import _C
from sampan._decorators import along_axis, in_place, keywords
from sampan._typing import DTypeLike, Tensor
from sampan.framework import dtypes
from sampan.tensor.search import as_indices

__all__ = ["cummax", "cummin", "cumprod", "cumprod_", "cumsum", "cumsum_", "logcumsumexp"]


def _along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    return (_C.flatten(x, 0, -1), 0) if axis is None else (x, axis)


@keywords(x="input", axis="dim", out=True)
def cumsum(x: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """The running sum along an axis, or of the flattened x. Integers are summed in int64 unless `dtype` is given."""
    if dtype is None:
        dtype = x.dtype if x.dtype in dtypes.INEXACT else dtypes.int64
    return _C.cumsum(*_along(_C.cast(x, dtype), axis), False)


@keywords(x="input", out=True)
def cumprod(x: Tensor, dim: int | None = None, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """The running product along an axis, or of the flattened x."""
    return _C.cumprod(*_along(x if dtype is None else _C.cast(x, dtype), dim), False)


def _running_best(op: str, x: Tensor, axis: int | None, dtype: DTypeLike) -> tuple[Tensor, Tensor]:
    values, indices = getattr(_C, op)(*_along(x, axis))
    return values, as_indices(op, indices, dtype)


@along_axis
def cummax(
    x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The greatest element so far along an axis, or of the flattened x, and the last index that it had."""
    return _running_best("cummax", x, axis, dtype)


@along_axis
def cummin(
    x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The least element so far along an axis, or of the flattened x, and the last index that it had."""
    return _running_best("cummin", x, axis, dtype)


@along_axis
def logcumsumexp(x: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """log(cumsum(exp(x))), without overflow."""
    return _C.logcumsumexp(*_along(x if dtype is None else _C.cast(x, dtype), axis))


cumsum_ = in_place(cumsum, rebinds=True)
cumprod_ = in_place(cumprod, rebinds=True)
