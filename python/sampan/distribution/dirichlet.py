"""The Dirichlet distribution."""

from __future__ import annotations

import sampan
from sampan import _C
from sampan._typing import Tensor, TensorLike
from sampan.distribution.distribution import (
    Shape,
    check_kind,
    on_support,
    open_uniform,
    parameters,
    wide,
    xlogy,
)
from sampan.distribution.exponential_family import ExponentialFamily
from sampan.distribution.kl import own_kl
from sampan.framework import dtypes


def _log_beta(a: Tensor) -> Tensor:
    return a.lgamma().sum(-1) - a.sum(-1).lgamma()


def _expected_logs(a: Tensor) -> Tensor:
    return a.digamma() - a.sum(-1, keepdim=True).digamma()


@own_kl
class Dirichlet(ExponentialFamily):
    """Positive shares that sum to 1 along the last axis of `concentration`."""

    def __init__(self, concentration: TensorLike) -> None:
        (self.concentration,) = parameters(self, concentration)
        if self.concentration.ndim == 0:
            raise ValueError("Dirichlet: concentration needs an axis for the shares")
        self._like(self.concentration, 1)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        total = self.concentration.sum(-1, keepdim=True)
        return self.mean * (total - self.concentration) / total / (total + 1)

    def rsample(self, shape: Shape = ()) -> Tensor:
        # Gamma(a) is Gamma(a + 1) U^(1/a), whose logarithm does not underflow at a small a.
        a, limits = _C.broadcast_to(self.concentration, self._extend_shape(shape)), dtypes.finfo(self.dtype)
        logs = _C.log(sampan.standard_gamma(a + 1)) + _C.log(open_uniform(a.shape, self.dtype)) / a
        return _C.softmax(logs, -1).clip(limits.tiny, 1 - limits.eps / 2)

    def log_prob(self, value: Tensor) -> Tensor:
        a, x = wide(self.concentration, value)
        return self._value(on_support(x < 0, x, 1, lambda x: xlogy(a - 1, x)).sum(-1) - _log_beta(a))

    def entropy(self) -> Tensor:
        (a,) = wide(self.concentration)
        return self._value(_log_beta(a) - ((a - 1) * _expected_logs(a)).sum(-1))

    def kl_divergence(self, other: Dirichlet) -> Tensor:
        check_kind(other, Dirichlet)
        a, b = wide(self.concentration, other.concentration)
        return self._value(_log_beta(b) - _log_beta(a) + ((a - b) * _expected_logs(a)).sum(-1))
