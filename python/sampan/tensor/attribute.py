"""What a tensor is: its shape and its kind of number."""

from __future__ import annotations

import operator
from typing import Any

from sampan import _C
from sampan._decorators import keywords
from sampan._errors import explained
from sampan._typing import Tensor
from sampan.framework import dtypes

__all__ = [
    "check_shape",
    "is_complex",
    "is_empty",
    "is_floating_point",
    "is_integer",
    "is_tensor",
    "numel",
    "rank",
    "shape",
]


def checked_axis(op: str, axis: int | Tensor, rank: int) -> int:
    """The axis counted from 0. A 0-d tensor answers to 0 and -1."""
    axis, limit = operator.index(axis), max(rank, 1)
    if not -limit <= axis < limit:
        raise ValueError(f"{op}: axis {axis} is out of range for {rank} axes")
    return axis % limit


def _dtype_of(op: str, x: Tensor) -> dtypes.DataType:
    if not isinstance(x, Tensor):
        raise TypeError(f"{op}: expected a Tensor, got {type(x).__name__}")
    return x.dtype


@explained
def shape(input: Tensor) -> Tensor:
    """The sizes, as an int64 tensor."""
    return _C.from_sizes(input.shape)


@explained
def rank(input: Tensor) -> Tensor:
    """The number of axes, as an int32 tensor."""
    return _C.full([], input.ndim, dtypes.int32)


@keywords(x="input")
def numel(x: Tensor, name: str | None = None) -> Tensor:
    """The number of elements, as an int64 tensor."""
    return _C.reshape(_C.from_sizes([x.shape.numel()]), [])


@explained
def is_empty(x: Tensor, name: str | None = None) -> Tensor:
    """Whether x has no elements, as a bool tensor."""
    return numel(x) == 0


@keywords(x="obj")
def is_tensor(x: Any) -> bool:
    """Whether x is a tensor."""
    return isinstance(x, Tensor)


@keywords(x="input")
def is_floating_point(x: Tensor) -> bool:
    """Whether x holds real floating-point numbers."""
    return _dtype_of("is_floating_point", x) in dtypes.FLOATS


@keywords(x="input")
def is_complex(x: Tensor) -> bool:
    """Whether x holds complex numbers."""
    return _dtype_of("is_complex", x) in dtypes.COMPLEX


@explained
def is_integer(x: Tensor) -> bool:
    """Whether x holds integers, which booleans are not."""
    return _dtype_of("is_integer", x) in dtypes.INTEGERS


def check_shape(
    shape: Any,
    op_name: str,
    expected_shape_type: tuple[type, ...] = (list, tuple, Tensor),
    expected_element_type: tuple[type, ...] | None = (int, Tensor, _C.SymbolicSize),
    expected_tensor_dtype: tuple[str, ...] | None = ("int32", "int64"),
) -> None:
    """Under capture, refuse a shape of another type. Otherwise the op that takes it does."""
    if not _C.is_capturing():
        return
    if not isinstance(shape, expected_shape_type):
        raise TypeError(f"{op_name}: a shape cannot be a {type(shape).__name__}")
    sizes: Any = [shape] if isinstance(shape, Tensor) else shape
    for size in sizes:
        if expected_element_type and size is not shape and not isinstance(size, expected_element_type):
            raise TypeError(f"{op_name}: a size cannot be a {type(size).__name__}")
        if (
            expected_tensor_dtype
            and isinstance(size, Tensor)
            and dtypes.dtype_name(size.dtype) not in expected_tensor_dtype
        ):
            raise TypeError(f"{op_name}: a size cannot be {dtypes.dtype_name(size.dtype)}")
