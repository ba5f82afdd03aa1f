"""The log-normal distribution."""

from __future__ import annotations

from sampan import _C
from sampan._typing import Tensor, TensorLike
from sampan.distribution.distribution import (
    check_kind,
    on_support,
)
from sampan.distribution.kl import own_kl
from sampan.distribution.normal import Normal
from sampan.distribution.transform import ExpTransform
from sampan.distribution.transformed_distribution import TransformedDistribution


@own_kl
class LogNormal(TransformedDistribution):
    """The exponential of a normal number with mean `loc` and standard deviation `scale`."""

    _base: Normal

    def __init__(self, loc: TensorLike, scale: TensorLike) -> None:
        super().__init__(Normal(loc, scale), [ExpTransform()])
        self.loc, self.scale, self.dtype = self._base.loc, self._base.scale, self._base.dtype

    @property
    def mean(self) -> Tensor:
        return _C.exp(self.loc + _C.square(self.scale) / 2)

    @property
    def variance(self) -> Tensor:
        return _C.square(self.mean) * _C.expm1(_C.square(self.scale))

    def log_prob(self, value: Tensor) -> Tensor:
        x = self._value(value)
        return on_support(x <= 0, x, 1, super().log_prob)

    def entropy(self) -> Tensor:
        return self._base.entropy() + self.loc

    def kl_divergence(self, other: LogNormal) -> Tensor:
        check_kind(other, LogNormal)
        return self._base.kl_divergence(other._base)
