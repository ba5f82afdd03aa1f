"""Arithmetic on operands that broadcast against each other."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from sampan import _C
from sampan._decorators import binary, keywords, unary
from sampan._errors import explained
from sampan._typing import Number, Tensor, TensorLike
from sampan.framework import dtypes
from sampan.framework.mode import autocast_input
from sampan.tensor.attribute import checked_axis

__all__ = [
    "add",
    "add_n",
    "atan2",
    "clamp",
    "clip",
    "div",
    "divide",
    "floor_divide",
    "floor_mod",
    "fmax",
    "fmin",
    "gcd",
    "heaviside",
    "hypot",
    "increment",
    "lcm",
    "lerp",
    "maximum",
    "minimum",
    "mod",
    "mul",
    "multiply",
    "nan_to_num",
    "pow",
    "remainder",
    "renorm",
    "scale",
    "sub",
    "subtract",
    "true_divide",
]


@binary
def add(x: Tensor, y: TensorLike, name: str | None = None, *, alpha: Number = 1) -> Tensor:
    """x + alpha * y."""
    return _C.add(x, y if alpha == 1 else _C.multiply(y, alpha))


@binary
def subtract(x: Tensor, y: TensorLike, name: str | None = None, *, alpha: Number = 1) -> Tensor:
    """x - alpha * y."""
    return _C.subtract(x, y if alpha == 1 else _C.multiply(y, alpha))


@binary
def divide(x: Tensor, y: TensorLike, name: str | None = None, *, rounding_mode: str | None = None) -> Tensor:
    """x / y, rounded down for "floor" and towards zero for "trunc"."""
    if rounding_mode is None:
        return _C.divide(x, y)
    if rounding_mode not in ("floor", "trunc"):
        raise ValueError(f"divide: rounding_mode must be None, 'floor' or 'trunc', got {rounding_mode!r}")
    if rounding_mode == "trunc" and isinstance(x, Tensor) and x.dtype in dtypes.FLOATS:
        return _C.trunc(_C.divide(x, y))
    floored = _C.floor_divide(x, y)
    if rounding_mode == "floor":
        return floored
    if floored.dtype in dtypes.INEXACT:
        return _C.trunc(_C.divide(x, y))
    return floored + _C.cast((floored < 0) & (_C.remainder(x, y) != 0), floored.dtype)


@binary
def multiply(x: Tensor, y: TensorLike, name: str | None = None) -> Tensor:
    """x * y."""
    return _C.multiply(x, y)


@binary
def floor_divide(x: Tensor, y: TensorLike, name: str | None = None) -> Tensor:
    """x / y, rounded down."""
    return _C.floor_divide(x, y)


@binary
def remainder(x: Tensor, y: TensorLike, name: str | None = None) -> Tensor:
    """What is left by `floor_divide`, with y's sign."""
    return _C.remainder(x, y)


@binary
def maximum(x: Tensor, y: TensorLike, name: str | None = None) -> Tensor:
    """The greater of the two, or NaN if either is."""
    return _C.maximum(x, y)


@binary
def minimum(x: Tensor, y: TensorLike, name: str | None = None) -> Tensor:
    """The lesser of the two, or NaN if either is."""
    return _C.minimum(x, y)


@binary
def atan2(x: Tensor, y: TensorLike, name: str | None = None) -> Tensor:
    """The angle of the point whose ordinate is x and whose abscissa is y."""
    return _C.atan2(x, y)


@keywords(x="input", y="exponent", out=True)
def pow(x: Tensor, y: TensorLike, name: str | None = None) -> Tensor:
    """x to the power of y."""
    return _C.pow(x, y)


@binary
def fmax(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The greater of the two, passing over NaN."""
    return _C.where((x >= y) | _C.isnan(y), x, y)


@binary
def fmin(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The lesser of the two, passing over NaN."""
    return _C.where((x <= y) | _C.isnan(y), x, y)


@unary
def clip(
    x: Tensor, min: float | Tensor | None = None, max: float | Tensor | None = None, name: str | None = None
) -> Tensor:
    """x held between the bounds. A bound of None leaves that side open."""
    if isinstance(min, (int, float)) and isinstance(max, (int, float)) and min > max:
        raise ValueError(f"clip: min ({min}) must not exceed max ({max})")
    if x.ndim == 0:
        min, max = (_C.squeeze(bound, None) if isinstance(bound, Tensor) else bound for bound in (min, max))
    if min is None or max is None:
        low, high = _open_bounds(x.dtype if x.dtype in dtypes.INTEGERS and _is_integral(min, max) else None)
        return _C.clip(x, low if min is None else min, high if max is None else max)
    return _C.clip(x, min, max)


def _is_integral(*bounds: float | Tensor | None) -> bool:
    return not any(b.dtype in dtypes.FLOATS if isinstance(b, Tensor) else isinstance(b, float) for b in bounds)


def _open_bounds(integer_dtype: dtypes.DataType | None) -> tuple[float, float]:
    if integer_dtype is None:
        return -float("inf"), float("inf")
    limits = dtypes.iinfo(integer_dtype)
    return limits.min, limits.max


_ACTIVATIONS = {"relu": _C.relu, "sigmoid": _C.sigmoid, "tanh": _C.tanh}


@explained
def scale(
    x: Tensor,
    scale: float | Tensor = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """x * scale + bias, or (x + bias) * scale, in x's dtype; then the activation named by `act`."""
    if act is not None and act not in _ACTIVATIONS:
        raise ValueError(f"scale: act must be None or one of {', '.join(_ACTIVATIONS)}, got {act!r}")
    factor = _C.reshape(scale, []) if isinstance(scale, Tensor) else scale
    result = _C.scale(x, factor, bias if bias_after_scale else bias * factor)
    return result if act is None else _ACTIVATIONS[act](result)


@explained
def increment(x: Tensor, value: float = 1.0, name: str | None = None) -> Tensor:
    """Add `value` to x in place."""
    _C.assign(x, _C.scale(x, 1, value))
    return x


@keywords(x="input", y="end", out=True)
def lerp(x: Tensor, y: Tensor, weight: float | Tensor, name: str | None = None) -> Tensor:
    """x + weight * (y - x)."""
    return x + _C.subtract(y, x) * weight


@explained
def add_n(inputs: Tensor | Sequence[Tensor], name: str | None = None) -> Tensor:
    """The sum of several tensors."""
    terms = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    if not terms:
        raise ValueError("add_n: expected at least one tensor")
    return _C.clone(terms[0]) if len(terms) == 1 else functools.reduce(_C.add, terms)


@unary
def nan_to_num(
    x: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None, name: str | None = None
) -> Tensor:
    """x with numbers in place of NaN and the infinities, which by default become the dtype's extremes."""
    if x.dtype not in dtypes.INEXACT:
        return _C.clone(x)
    limits = dtypes.finfo(x.dtype)
    result = _C.where(_C.isnan(x), nan, x)
    result = _C.where(x == float("inf"), limits.max if posinf is None else posinf, result)
    return _C.where(x == -float("inf"), limits.min if neginf is None else neginf, result)


@keywords(out=True)
def true_divide(input: Tensor, other: TensorLike) -> Tensor:
    """input / other."""
    return _C.divide(input, other)


@binary
def hypot(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """sqrt(x * x + y * y), without overflow."""
    return _C.hypot(x, y)


@keywords(x="input", y="values", out=True)
def heaviside(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """0 where x is negative, 1 where it is positive, and y where it is 0."""
    return _C.heaviside(x, y)


@binary
def gcd(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The greatest common divisor of integers, which is never negative."""
    return _C.gcd(x, y)


@binary
def lcm(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The least common multiple of integers, which is never negative."""
    divisor = _C.gcd(x, y)
    return _C.abs(x // _C.where(divisor == 0, 1, divisor) * y)


@keywords(x="input", axis="dim", max_norm="maxnorm")
def renorm(x: Tensor, p: float, axis: int, max_norm: float) -> Tensor:
    """x with each slice along the axis scaled down, if need be, to a p-norm of `max_norm`."""
    kept = checked_axis("renorm", axis, x.ndim)
    if not (p > 0 and max_norm >= 0):
        raise ValueError(f"renorm: p must be positive and max_norm not negative, got {p} and {max_norm}")
    x, others = autocast_input("renorm", x), [other for other in range(x.ndim) if other != kept]
    norms = _C.vector_norm(x, p, others, True) if others else _C.abs(x)
    excessive = ~(norms <= max_norm)
    return x * _C.where(excessive, max_norm / _C.where(excessive, norms, 1), 1)


sub = subtract
mul = multiply
div = divide
mod = floor_mod = remainder
clamp = clip
