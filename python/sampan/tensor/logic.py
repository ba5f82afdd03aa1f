"""Comparisons, truth values and bits."""

from __future__ import annotations

from sampan import _C
from sampan._decorators import binary, keywords, store, unary
from sampan._errors import explained
from sampan._shapes import may_match, surely_match
from sampan._typing import Tensor, TensorLike
from sampan.framework import dtypes

__all__ = [
    "allclose",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "eq",
    "equal",
    "equal_all",
    "ge",
    "greater",
    "greater_equal",
    "greater_than",
    "gt",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "le",
    "less",
    "less_equal",
    "less_than",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "lt",
    "ne",
    "not_equal",
]


@binary
def equal(x: Tensor, y: TensorLike, name: str | None = None) -> Tensor:
    """x == y."""
    return _C.equal(x, y)


@binary
def not_equal(x: Tensor, y: TensorLike, name: str | None = None) -> Tensor:
    """x != y."""
    return _C.not_equal(x, y)


@binary
def less_than(x: Tensor, y: TensorLike, name: str | None = None) -> Tensor:
    """x < y."""
    return _C.less_than(x, y)


@binary
def less_equal(x: Tensor, y: TensorLike, name: str | None = None) -> Tensor:
    """x <= y."""
    return _C.less_equal(x, y)


@binary
def greater_than(x: Tensor, y: TensorLike, name: str | None = None) -> Tensor:
    """x > y."""
    return _C.greater_than(x, y)


@binary
def greater_equal(x: Tensor, y: TensorLike, name: str | None = None) -> Tensor:
    """x >= y."""
    return _C.greater_equal(x, y)


@binary
def logical_and(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Where both are nonzero."""
    return _C.logical_and(x, y)


@binary
def logical_or(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Where either is nonzero."""
    return _C.logical_or(x, y)


@binary
def logical_xor(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Where just one of the two is nonzero."""
    return _C.logical_xor(x, y)


@unary
def logical_not(x: Tensor, name: str | None = None) -> Tensor:
    """Where x is zero."""
    return _C.logical_not(x)


@unary
def isnan(x: Tensor, name: str | None = None) -> Tensor:
    """Where x is NaN."""
    return _C.isnan(x)


@unary
def isinf(x: Tensor, name: str | None = None) -> Tensor:
    """Where x is infinite."""
    return _C.isinf(x)


@unary
def isfinite(x: Tensor, name: str | None = None) -> Tensor:
    """Where x is neither infinite nor NaN."""
    return _C.isfinite(x)


@keywords(x="input", y="other")
def bitwise_and(x: Tensor, y: TensorLike, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """x & y."""
    return store(out, _C.bitwise_and(x, y))


@keywords(x="input", y="other")
def bitwise_or(x: Tensor, y: TensorLike, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """x | y."""
    return store(out, _C.bitwise_or(x, y))


@keywords(x="input", y="other")
def bitwise_xor(x: Tensor, y: TensorLike, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """x ^ y."""
    return store(out, _C.bitwise_xor(x, y))


@keywords(x="input")
def bitwise_not(x: Tensor, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """~x."""
    return store(out, _C.bitwise_not(x))


@keywords(x="input", y="other")
def isclose(
    x: Tensor, y: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False, name: str | None = None
) -> Tensor:
    """Where |x - y| <= atol + rtol * |y|."""
    wide = _C.promote_types(_C.promote_types(x.dtype, y.dtype), dtypes.float64)
    x, y = _C.cast(_C.stop_gradient(x), wide), _C.cast(_C.stop_gradient(y), wide)
    close = (x == y) | (_C.isfinite(y) & (_C.abs(x - y) <= _C.abs(y) * rtol + atol))
    return close | (_C.isnan(x) & _C.isnan(y)) if equal_nan else close


@keywords(x="input", y="other")
def allclose(
    x: Tensor, y: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False, name: str | None = None
) -> Tensor:
    """Whether `isclose` holds throughout, as a bool tensor."""
    return _C.all(isclose(x, y, rtol, atol, equal_nan), None, False)


@explained
def equal_all(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Whether the two have one shape and equal elements, as a bool tensor."""
    if not may_match(x.shape, y.shape):
        return _C.full([], False, dtypes.bool_)
    if surely_match(x.shape, y.shape):
        return _C.all(x == y, None, False)
    same_shape = _C.all(_C.from_sizes(x.shape) == _C.from_sizes(y.shape), None, False)
    for axis, size in enumerate(map(_C.size_min, x.shape, y.shape)):
        x, y = _C.slice(x, axis, 0, size, 1), _C.slice(y, axis, 0, size, 1)
    return same_shape & _C.all(x == y, None, False)


eq = equal
ne = not_equal
lt = less = less_than
le = less_equal
gt = greater = greater_than
ge = greater_equal
bitwise_invert = bitwise_not
