"""The Laplace distribution."""

from __future__ import annotations

import math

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
class Laplace(Distribution):
    """A density that falls as exp(-|x - loc| / scale)."""

    def __init__(self, loc: TensorLike, scale: TensorLike) -> None:
        self.loc, self.scale = parameters(self, loc, scale)
        self._like(self.loc)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * _C.square(self.scale)

    @property
    def stddev(self) -> Tensor:
        return math.sqrt(2) * self.scale

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.icdf(open_uniform(self._extend_shape(shape), self.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        return -_C.abs(self._value(value) - self.loc) / self.scale - _C.log(2 * self.scale)

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        z = (self._value(value) - self.loc) / self.scale
        tail = _C.exp(_C.where(z < 0, z, -z)) / 2
        return _C.where(z < 0, tail, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        p = self._value(value)
        depth = _C.log(2 * _C.where(p < 0.5, p, 1 - p))
        return self.loc + self.scale * _C.where(p < 0.5, depth, -depth)

    def entropy(self) -> Tensor:
        return _C.log(2 * self.scale) + 1

    def kl_divergence(self, other: Laplace) -> Tensor:
        check_kind(other, Laplace)
        ratio, gap = self.scale / other.scale, _C.abs(self.loc - other.loc)
        return gap / other.scale + ratio * _C.exp(-gap / self.scale) - _C.log(ratio) - 1
