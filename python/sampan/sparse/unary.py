"""Functions of each entry. They leave the other positions zero."""

from __future__ import annotations

import math
from collections.abc import Callable

from sampan import _C
from sampan._typing import DTypeLike, Tensor
from sampan.framework import dtypes
from sampan.sparse.tensor import SparseTensor, sparse_argument

__all__ = [
    "abs",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cast",
    "coalesce",
    "deg2rad",
    "expm1",
    "isnan",
    "log1p",
    "neg",
    "pow",
    "rad2deg",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "tan",
    "tanh",
]


def mapped(op: str, x: Tensor, function: Callable[[Tensor], Tensor]) -> SparseTensor:
    distinct = sparse_argument(op, x)._distinct()
    return distinct._with(function(distinct.values()))


def _entrywise(op: str) -> Callable[..., SparseTensor]:
    def function(x: Tensor, name: str | None = None) -> SparseTensor:
        return mapped(op, x, getattr(Tensor, op))

    function.__name__ = function.__qualname__ = op
    function.__doc__ = f"`{op}` of each entry."
    return function


abs, neg, square, sqrt, expm1, log1p, isnan = map(
    _entrywise, ["abs", "neg", "square", "sqrt", "expm1", "log1p", "isnan"]
)
sin, tan, asin, atan = map(_entrywise, ["sin", "tan", "asin", "atan"])
sinh, tanh, asinh, atanh = map(_entrywise, ["sinh", "tanh", "asinh", "atanh"])


def pow(x: Tensor, factor: float, name: str | None = None) -> SparseTensor:
    """Each entry to a power."""
    return mapped("pow", x, lambda values: values**factor)


def deg2rad(x: Tensor, name: str | None = None) -> SparseTensor:
    """Each entry from degrees to radians."""
    return mapped("deg2rad", x, lambda values: values * (math.pi / 180))


def rad2deg(x: Tensor, name: str | None = None) -> SparseTensor:
    """Each entry from radians to degrees."""
    return mapped("rad2deg", x, lambda values: values * (180 / math.pi))


def cast(
    x: Tensor, index_dtype: DTypeLike | None = None, value_dtype: DTypeLike | None = None, name: str | None = None
) -> SparseTensor:
    """The tensor with another dtype for its indices, its values or both."""
    result = mapped("cast", x, lambda values: values if value_dtype is None else _C.cast(values, value_dtype))
    if index_dtype is not None:
        result._index_dtype = dtypes.to_dtype(index_dtype)
        if "int" not in result._index_dtype.name.lower():
            raise TypeError(f"sparse.cast: index_dtype must be an integer dtype, not {dtypes.dtype_name(index_dtype)}")
    return result


def coalesce(x: Tensor, name: str | None = None) -> SparseTensor:
    """The tensor with its entries in row-major order, and those at one position added up."""
    return sparse_argument("coalesce", x).coalesce()
