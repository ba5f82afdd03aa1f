"""The beta distribution."""

from __future__ import annotations

from sampan import _C
from sampan._typing import Tensor, TensorLike
from sampan.distribution.dirichlet import Dirichlet
from sampan.distribution.distribution import (
    Shape,
    check_kind,
    parameters,
    wide,
)
from sampan.distribution.exponential_family import ExponentialFamily
from sampan.distribution.kl import own_kl


@own_kl
class Beta(ExponentialFamily):
    """A density on [0, 1] in proportion to x^(alpha - 1) (1 - x)^(beta - 1)."""

    def __init__(self, alpha: TensorLike, beta: TensorLike) -> None:
        self.alpha, self.beta = parameters(self, alpha, beta)
        self._like(self.alpha)

    @property
    def _pair(self) -> Dirichlet:
        return Dirichlet(_C.stack([self.alpha, self.beta], -1))

    @property
    def mean(self) -> Tensor:
        return self.alpha / (self.alpha + self.beta)

    @property
    def variance(self) -> Tensor:
        return self._pair.variance[..., 0]

    def rsample(self, shape: Shape = ()) -> Tensor:
        return _C.contiguous(self._pair.rsample(shape)[..., 0])

    def log_prob(self, value: Tensor) -> Tensor:
        (x,) = wide(value)
        return self._pair.log_prob(_C.stack([x, 1 - x], -1))

    def entropy(self) -> Tensor:
        return self._pair.entropy()

    def kl_divergence(self, other: Beta) -> Tensor:
        check_kind(other, Beta)
        return self._pair.kl_divergence(other._pair)
