"""Distributions whose entropy and divergence follow from their log-normaliser."""

from __future__ import annotations

from collections.abc import Sequence

import sampan
from sampan import _C
from sampan._typing import Tensor
from sampan.distribution.distribution import Distribution, sum_last
from sampan.distribution.kl import register_kl


class ExponentialFamily(Distribution):
    """log p(x) = t(x) . theta - F(theta) + k(x).

    A subclass gives theta as `_natural_parameters`, F as `_log_normalizer`, and E[k] as `_mean_carrier_measure`.
    """

    @property
    def _natural_parameters(self) -> Sequence[Tensor]:
        raise self._lacks("_natural_parameters")

    @property
    def _mean_carrier_measure(self) -> Tensor | float:
        raise self._lacks("_mean_carrier_measure")

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        raise self._lacks("_log_normalizer")

    def _tangent(self, point: Sequence[Tensor | float]) -> Tensor:
        """The tangent plane of F at theta, evaluated at another point."""
        natural = self._natural_parameters
        tracked = _C.is_grad_enabled() and not all(theta.stop_gradient for theta in natural)
        with sampan.enable_grad():
            copies = [_C.clone(theta).requires_grad_() for theta in natural]
            height = self._log_normalizer(*copies)
            slopes = sampan.grad(height, copies, create_graph=tracked)
        result = height if tracked else _C.detach(height)
        for slope, theta, target in zip(slopes, natural, point):
            result = result + sum_last(slope * (target - theta), theta.ndim - height.ndim)
        return result

    def entropy(self) -> Tensor:
        return self._tangent([0.0] * len(self._natural_parameters)) - self._mean_carrier_measure


@register_kl(ExponentialFamily, ExponentialFamily)
def _bregman_divergence(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise NotImplementedError(
            f"kl_divergence: no rule for {type(p).__name__} and {type(q).__name__}; see register_kl"
        )
    return q._log_normalizer(*q._natural_parameters) - p._tangent(q._natural_parameters)
