"""Elementwise arithmetic. A result has the format of x."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan import _C
from sampan._typing import Number, Tensor
from sampan.sparse.pattern import Pattern
from sampan.sparse.tensor import SparseTensor, sparse_argument, summed_rows

__all__ = ["add", "divide", "is_same_shape", "mask_as", "multiply", "subtract"]


def _check_shapes(op: str, x: Tensor, y: Tensor) -> None:
    if not x.is_same_shape(y):
        raise ValueError(f"sparse.{op}: x is {list(x.shape)} and y is {list(y.shape)}; they must have one shape")


def _on_union(op: str, x: SparseTensor, y: SparseTensor, function: Callable[[Tensor, Tensor], Tensor]) -> SparseTensor:
    _check_shapes(op, x, y)
    y = y._split_at(x.sparse_dim())
    if x._pattern.equals(y._pattern) and not x._pattern.has_repeats:
        return x._with(function(x.values(), y.values()))
    union, *places = x._union(y)
    return x._with(function(*(summed_rows(z.values(), at, len(union)) for z, at in zip((x, y), places))), union)


def _shifted(op: str, x: SparseTensor, y: Any, function: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    if isinstance(y, SparseTensor):
        return _on_union(op, x, y, function)
    if not isinstance(y, Tensor):
        raise TypeError(
            f"sparse.{op}: expected a Tensor for y, got {type(y).__name__}, which would fill every position"
        )
    if 0 < y.ndim <= x.dense_dim() and y.shape == x.shape[-y.ndim :]:
        x = x._distinct()
        return x._with(function(x.values(), y))
    return function(x.to_dense(), y)


def _scaled(op: str, x: SparseTensor, y: Any, function: Callable[[Tensor, Any], Tensor]) -> SparseTensor:
    """The entries with a number, or with what a dense tensor that broadcasts to x's shape holds at their positions."""
    x = x._distinct()
    if isinstance(y, numbers.Number):
        return x._with(function(x.values(), y))
    if not isinstance(y, Tensor):
        raise TypeError(f"sparse.{op}: expected a Tensor or a number for y, got {type(y).__name__}")
    shape, split = [1] * (x.ndim - y.ndim) + list(y.shape), x.sparse_dim()
    if len(shape) > x.ndim or any(size not in (1, full) for size, full in zip(shape, x.shape)):
        raise ValueError(f"sparse.{op}: y is {list(y.shape)}, which does not broadcast to {list(x.shape)}")
    places = x._pattern.offsets(axis for axis in range(split) if shape[axis] != 1)
    return x._with(
        function(x.values(), _C.index_select(_C.reshape(y, [math.prod(shape[:split]), *shape[split:]]), places, 0))
    )


def add(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """x + y. A dense y with the shape of an entry is a bias for each entry; any other gives a dense sum."""
    return _shifted("add", sparse_argument("add", x), y, _C.add)


def subtract(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """x - y, in the manner of `add`."""
    return _shifted("subtract", sparse_argument("subtract", x), y, _C.subtract)


def multiply(x: Tensor, y: Tensor | Number, name: str | None = None) -> SparseTensor:
    """x * y. With a number or a dense y, only the entries of x are multiplied."""
    x = sparse_argument("multiply", x)
    if isinstance(y, SparseTensor):
        return _on_union("multiply", x, y, _C.multiply)
    return _scaled("multiply", x, y, _C.multiply)


def divide(x: Tensor, y: Tensor | Number, name: str | None = None) -> SparseTensor:
    """x / y. With a number or a dense y only the entries are divided. A sparse y fills all positions: 0/0 is NaN."""
    x = sparse_argument("divide", x)
    if not isinstance(y, SparseTensor):
        return _scaled("divide", x, y, _C.divide)
    _check_shapes("divide", x, y)
    quotients, sizes = x.to_dense() / y.to_dense(), x._pattern.sizes
    everywhere = Pattern(np.indices(sizes).reshape(len(sizes), -1), sizes)
    return x._with(_C.flatten(quotients, 0, len(sizes) - 1), everywhere)


def is_same_shape(x: Tensor, y: Tensor) -> bool:
    """Whether two tensors, each dense or sparse, have one shape."""
    return x.is_same_shape(y)


def mask_as(x: Tensor, mask: Tensor, name: str | None = None) -> SparseTensor:
    """The elements of x where the sparse `mask` has entries."""
    mask = sparse_argument("mask_as", mask, "mask")._distinct()
    return mask._with(mask._read("sparse.mask_as", x))
