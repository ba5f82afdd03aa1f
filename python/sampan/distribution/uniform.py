"""The uniform distribution."""

from __future__ import annotations

import math

import sampan
from sampan import _C
from sampan._typing import Tensor, TensorLike
from sampan.distribution.distribution import (
    Distribution,
    Shape,
    check_kind,
    parameters,
)
from sampan.distribution.kl import own_kl


@own_kl
class Uniform(Distribution):
    """Evenly spread from `low` to `high`."""

    def __init__(self, low: TensorLike, high: TensorLike, name: str | None = None) -> None:
        given = isinstance(low, Tensor) and isinstance(high, Tensor)
        self.low, self.high = parameters(self, low, high, broadcasts=not given)
        self._like(parameters(self, self.low, self.high)[0], name=name)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return _C.square(self.high - self.low) / 12

    def sample(self, shape: Shape = (), seed: int = 0) -> Tensor:
        """Draws, through which gradients flow as in `rsample`. A seed other than 0 gives the same ones each time."""
        return self.low + sampan.uniform(self._extend_shape(shape), self.dtype, 0.0, 1.0, seed) * (self.high - self.low)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return Uniform.sample(self, shape)

    def log_prob(self, value: Tensor) -> Tensor:
        x = self._value(value)
        return _C.where((x < self.low) | (x > self.high), -math.inf, _C.where(_C.isnan(x), x, -self.entropy()))

    def entropy(self) -> Tensor:
        return _C.log(self.high - self.low)

    def kl_divergence(self, other: Uniform) -> Tensor:
        check_kind(other, Uniform)
        return _C.where((self.low < other.low) | (self.high > other.high), math.inf, other.entropy() - self.entropy())
