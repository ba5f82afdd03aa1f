"""The geometric distribution."""

from __future__ import annotations

from sampan import _C
from sampan._typing import Tensor, TensorLike
from sampan.distribution.distribution import (
    Distribution,
    Shape,
    check_kind,
    on_support,
    open_uniform,
    parameters,
    xlog1py,
)
from sampan.distribution.kl import own_kl


@own_kl
class Geometric(Distribution):
    """The number of failures before a first success, whose probability is `probs`."""

    def __init__(self, probs: TensorLike) -> None:
        (self.probs,) = parameters(self, probs)
        self._like(self.probs)

    @property
    def mean(self) -> Tensor:
        return (1 - self.probs) / self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    @property
    def stddev(self) -> Tensor:
        return _C.sqrt(self.variance)

    def rsample(self, shape: Shape = ()) -> Tensor:
        """Draws. They are whole numbers, so their gradient is zero."""
        return _C.floor(_C.log(open_uniform(self._extend_shape(shape), self.dtype)) / _C.log1p(-self.probs))

    def log_prob(self, value: TensorLike) -> Tensor:
        k = self._value(value)
        return on_support(k < 0, k, 0, lambda k: xlog1py(k, -self.probs) + _C.log(self.probs))

    def log_pmf(self, k: TensorLike) -> Tensor:
        """The logarithm of `pmf`."""
        return self.log_prob(k)

    def pmf(self, k: TensorLike) -> Tensor:
        """The probability of k failures."""
        return self.prob(k)

    def cdf(self, k: TensorLike) -> Tensor:
        """The probability of at most k failures."""
        return -_C.expm1(xlog1py((_C.floor(self._value(k)) + 1).clip(0), -self.probs))

    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)

    def kl_divergence(self, other: Geometric) -> Tensor:
        check_kind(other, Geometric)
        return self.log_prob(self.mean) - other.log_prob(self.mean)
