"""The gamma distribution."""

from __future__ import annotations

import math

import sampan
from sampan import _C
from sampan._typing import Tensor, TensorLike
from sampan.distribution.distribution import (
    Shape,
    check_kind,
    on_support,
    parameters,
    wide,
    xlogy,
)
from sampan.distribution.exponential_family import ExponentialFamily
from sampan.distribution.kl import own_kl
from sampan.framework import dtypes


@own_kl
class Gamma(ExponentialFamily):
    """A density in proportion to x^(concentration - 1) exp(-rate x)."""

    def __init__(self, concentration: TensorLike, rate: TensorLike) -> None:
        self.concentration, self.rate = parameters(self, concentration, rate)
        self._like(self.concentration)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, shape: Shape = ()) -> Tensor:
        draws = sampan.standard_gamma(_C.broadcast_to(self.concentration, self._extend_shape(shape)))
        return _C.maximum(draws / self.rate, dtypes.finfo(self.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        a, rate, x = wide(self.concentration, self.rate, value)
        constant = a * _C.log(rate) - a.lgamma()
        return self._value(on_support((x < 0) | (x == math.inf), x, 1, lambda x: xlogy(a - 1, x) - rate * x + constant))

    def entropy(self) -> Tensor:
        a, rate = wide(self.concentration, self.rate)
        return self._value(a.lgamma() - (a - 1) * a.digamma() + a - _C.log(rate))

    def kl_divergence(self, other: Gamma) -> Tensor:
        check_kind(other, Gamma)
        a, b, ratio = wide(self.concentration, other.concentration, other.rate / self.rate)
        return self._value((a - b) * a.digamma() - a.lgamma() + b.lgamma() - b * _C.log(ratio) + a * (ratio - 1))
