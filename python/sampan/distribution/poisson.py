"""The Poisson distribution."""

from __future__ import annotations

import math

import sampan
from sampan import _C
from sampan._typing import Tensor, TensorLike
from sampan.distribution.distribution import (
    Distribution,
    Shape,
    check_kind,
    on_support,
    parameters,
    wide,
    xlogy,
)
from sampan.distribution.kl import own_kl
from sampan.framework import dtypes

# From this rate the entropy's series in 1 / rate is good to 1e-10. Below it, these many counts hold all the mass.
_LARGE_RATE, _COUNTS = 50, 140
_SERIES = (1 / 12, 1 / 24, 19 / 360, 9 / 80, 863 / 2520)


def _log_mass(rate: Tensor, k: Tensor) -> Tensor:
    return xlogy(k, rate) - rate - (k + 1).lgamma()


@own_kl
class Poisson(Distribution):
    """The number of events when `rate` are expected. A number makes a batch of one."""

    def __init__(self, rate: TensorLike) -> None:
        (self.rate,) = parameters(self, [rate] if isinstance(rate, (int, float)) else rate)
        self._like(self.rate)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, shape: Shape = ()) -> Tensor:
        return sampan.poisson(_C.broadcast_to(_C.detach(self.rate), self._extend_shape(shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        rate, k = wide(self.rate, value)
        return self._value(on_support((k < 0) | (k == math.inf), k, 0, lambda k: _log_mass(rate, k)))

    def entropy(self) -> Tensor:
        (rate,) = wide(self.rate)
        is_large = rate >= _LARGE_RATE
        large, small = _C.where(is_large, rate, _LARGE_RATE), _C.where(is_large | (rate == 0), 1, rate)
        logs = _log_mass(_C.unsqueeze(small, [-1]), sampan.arange(_COUNTS, dtype=dtypes.float64))
        summed = _C.where(rate == 0, 0, -(_C.exp(logs) * logs).sum(-1))
        series = sum(coefficient / large**power for power, coefficient in enumerate(_SERIES, 1))
        return self._value(_C.where(is_large, _C.log(math.tau * math.e * large) / 2 - series, summed))

    def kl_divergence(self, other: Poisson) -> Tensor:
        check_kind(other, Poisson)
        a, b = wide(self.rate, other.rate)
        return self._value(xlogy(a, a) - xlogy(a, b) + b - a)
