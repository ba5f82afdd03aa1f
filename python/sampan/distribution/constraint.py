"""Tests of whether values lie in a set."""

from __future__ import annotations

import math

from sampan import _C
from sampan._typing import Tensor, TensorLike


class Constraint:
    """Call it, or `check`, for a tensor of truth values."""

    def __call__(self, value: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__}: a subclass must define __call__")

    def check(self, value: Tensor) -> Tensor:
        return self(value)


class Range(Constraint):
    """From `lower` to `upper`, both included."""

    def __init__(self, lower: TensorLike, upper: TensorLike) -> None:
        self._lower, self._upper = lower, upper

    def __call__(self, value: Tensor) -> Tensor:
        return (value >= self._lower) & (value <= self._upper)


class Real(Range):
    def __init__(self) -> None:
        super().__init__(-math.inf, math.inf)


class Positive(Range):
    def __init__(self) -> None:
        super().__init__(0, math.inf)


class Simplex(Constraint):
    """Shares that sum to 1 along the last axis."""

    def __call__(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (_C.abs(value.sum(-1) - 1) < 1e-6)


real, positive, simplex = Real(), Positive(), Simplex()
