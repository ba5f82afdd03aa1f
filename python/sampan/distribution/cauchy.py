"""The Cauchy distribution."""

from __future__ import annotations

import math

import sampan
from sampan import _C
from sampan._typing import Tensor, TensorLike
from sampan.distribution.distribution import (
    Distribution,
    Shape,
    check_kind,
    open_uniform,
    parameters,
)
from sampan.distribution.kl import own_kl


@own_kl
class Cauchy(Distribution):
    """Median `loc` and half-width `scale`. It has no moments: asking for one is a ValueError."""

    def __init__(self, loc: TensorLike, scale: TensorLike, name: str | None = None) -> None:
        self.loc, self.scale = parameters(self, loc, scale)
        self._like(self.loc, name=name)

    @property
    def mean(self) -> Tensor:
        raise ValueError("Cauchy: the distribution has no mean")

    @property
    def variance(self) -> Tensor:
        raise ValueError("Cauchy: the distribution has no variance")

    @property
    def stddev(self) -> Tensor:
        raise ValueError("Cauchy: the distribution has no standard deviation")

    def sample(self, shape: Shape = (), name: str | None = None) -> Tensor:
        return super().sample(shape)

    def rsample(self, shape: Shape = (), name: str | None = None) -> Tensor:
        return self.loc + self.scale * _C.tan(math.pi * (open_uniform(self._extend_shape(shape), self.dtype) - 0.5))

    def log_prob(self, value: Tensor) -> Tensor:
        distance = sampan.hypot(self._value(value) - self.loc, self.scale)
        return _C.log(self.scale / math.pi) - 2 * _C.log(distance)

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        return sampan.atan2(self.scale, self.loc - self._value(value)) / math.pi

    def entropy(self) -> Tensor:
        return _C.log(4 * math.pi * self.scale)

    def kl_divergence(self, other: Cauchy) -> Tensor:
        check_kind(other, Cauchy)
        gap = _C.square(self.loc - other.loc) + _C.square(self.scale - other.scale)
        return _C.log1p(gap / (4 * self.scale * other.scale))
