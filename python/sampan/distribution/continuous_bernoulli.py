"""The continuous Bernoulli distribution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan import _C
from sampan._typing import Tensor, TensorLike
from sampan.distribution.bernoulli import finite_logits
from sampan.distribution.distribution import (
    Distribution,
    Shape,
    check_kind,
    on_support,
    open_uniform,
    parameters,
    wide,
)
from sampan.distribution.kl import own_kl


def _patched(t: Tensor, formula: Callable[[Tensor], Tensor], series: Sequence[Any], radius: float = 0.03) -> Tensor:
    """A formula that is 0/0 at t = 0, with its power series in its place near there."""
    near, total = _C.abs(t) < radius, series[-1]
    for coefficient in reversed(series[:-1]):
        total = total * t + coefficient
    return _C.where(near, total, formula(_C.where(near, 1, t)))


def _log_normalizer(t: Tensor) -> Tensor:
    return _patched(t, lambda t: _C.log(_C.expm1(t) / t), [0, 1 / 2, 1 / 24, 0, -1 / 2880, 0, 1 / 181440])


def _mean(t: Tensor) -> Tensor:
    return _patched(t, lambda t: 1 + 1 / _C.expm1(t) - 1 / t, [1 / 2, 1 / 12, 0, -1 / 720, 0, 1 / 30240])


@own_kl
class ContinuousBernoulli(Distribution):
    """A density on [0, 1] in proportion to probs^x (1 - probs)^(1 - x). It is accurate near 0.5 whatever `lims` is."""

    def __init__(self, probs: TensorLike, lims: tuple[float, float] = (0.499, 0.501)) -> None:
        (self.probs,) = parameters(self, [probs] if isinstance(probs, (int, float)) else probs)
        self._like(self.probs)
        self.lims = self._value(lims)

    @property
    def _slope(self) -> Tensor:
        """The t for which the density is exp(t x), normalised."""
        return wide(finite_logits(self.probs))[0]

    @property
    def mean(self) -> Tensor:
        return self._value(_mean(self._slope))

    @property
    def variance(self) -> Tensor:
        series = [1 / 12, 0, -1 / 240, 0, 1 / 6048]
        return self._value(_patched(self._slope, lambda t: t**-2 - (2 * _C.sinh(t / 2)) ** -2, series))

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.icdf(open_uniform(self._extend_shape(shape), self.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        t, x = wide(self._slope, value)
        return self._value(on_support((x < 0) | (x > 1), x, 0, lambda x: t * x - _log_normalizer(t)))

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        t, x = self._slope, wide(value)[0].clip(0, 1)
        return self._value(x * _C.exp(_log_normalizer(t * x) - _log_normalizer(t)))

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        (p,) = wide(value)
        series = [p, p * (1 - p) / 2, p * (1 - p) * (1 - 2 * p) / 6]
        return self._value(_patched(self._slope, lambda t: _C.log1p(p * _C.expm1(t)) / t, series, 1e-5))

    def entropy(self) -> Tensor:
        t = self._slope
        return self._value(_log_normalizer(t) - t * _mean(t))

    def kl_divergence(self, other: ContinuousBernoulli) -> Tensor:
        check_kind(other, ContinuousBernoulli)
        t, u = self._slope, other._slope
        return self._value((t - u) * _mean(t) - _log_normalizer(t) + _log_normalizer(u))
