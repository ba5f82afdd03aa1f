"""The exponential distribution."""

from __future__ import annotations

from sampan import _C
from sampan._typing import Tensor, TensorLike
from sampan.distribution.distribution import (
    Shape,
    check_kind,
    on_support,
    open_uniform,
    parameters,
)
from sampan.distribution.exponential_family import ExponentialFamily
from sampan.distribution.kl import own_kl


@own_kl
class Exponential(ExponentialFamily):
    """The wait for an event that comes at a steady `rate`."""

    def __init__(self, rate: TensorLike) -> None:
        (self.rate,) = parameters(self, rate)
        self._like(self.rate)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def variance(self) -> Tensor:
        return _C.square(self.mean)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.icdf(open_uniform(self._extend_shape(shape), self.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        x = self._value(value)
        return on_support(x < 0, x, 0, lambda x: _C.log(self.rate) - self.rate * x)

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        return -_C.expm1(-self.rate * self._value(value).clip(0))

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        return -_C.log1p(-self._value(value)) / self.rate

    def entropy(self) -> Tensor:
        return 1 - _C.log(self.rate)

    def kl_divergence(self, other: Exponential) -> Tensor:
        check_kind(other, Exponential)
        ratio = other.rate / self.rate
        return ratio - 1 - _C.log(ratio)
