"""The Bernoulli distribution."""

from __future__ import annotations

from sampan import _C
from sampan._typing import Tensor, TensorLike
from sampan.distribution.distribution import (
    Shape,
    check_kind,
    open_uniform,
    parameters,
)
from sampan.distribution.exponential_family import ExponentialFamily
from sampan.distribution.kl import own_kl
from sampan.framework import dtypes


def finite_logits(probs: Tensor) -> Tensor:
    """The log-odds. A probability of 0 or 1, as a saturated sigmoid gives, moves inward by the dtype's epsilon."""
    eps = dtypes.finfo(probs.dtype).eps
    inside = _C.where(probs <= 0, eps, _C.where(probs >= 1, 1 - eps, probs))
    return _C.log(inside) - _C.log1p(-inside)


@own_kl
class Bernoulli(ExponentialFamily):
    """1 with probability `probs`, or else 0. Its logarithms are finite even where `probs` is 0 or 1."""

    def __init__(self, probs: TensorLike, name: str | None = None) -> None:
        (self.probs,) = parameters(self, probs)
        self._like(self.probs, name=name)

    @property
    def logits(self) -> Tensor:
        return finite_logits(self.probs)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, shape: Shape = ()) -> Tensor:
        return self._value(_C.uniform(self._extend_shape(shape), 0.0, 1.0, dtypes.float64, 0) < self.probs)

    def rsample(self, shape: Shape = (), temperature: float = 1.0) -> Tensor:
        """Noisy log-odds over the temperature. Their sigmoid is a soft draw, which hardens as the temperature falls."""
        return (self.logits + finite_logits(open_uniform(self._extend_shape(shape), self.dtype))) / temperature

    def log_prob(self, value: Tensor) -> Tensor:
        x, logits = self._value(value), self.logits
        return x * _C.log_sigmoid(logits) + (1 - x) * _C.log_sigmoid(-logits)

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        x = self._value(value)
        return _C.where(x < 0, 0, _C.where(x >= 1, 1, _C.where(_C.isnan(x), x, 1 - self.probs)))

    def entropy(self) -> Tensor:
        return -self.log_prob(self.probs)

    def kl_divergence(self, other: Bernoulli) -> Tensor:
        check_kind(other, Bernoulli)
        return self.log_prob(self.probs) - other.log_prob(self.probs)
