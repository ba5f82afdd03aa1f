"""The normal distribution."""

from __future__ import annotations

import math

import numpy as np

import sampan
from sampan import _C
from sampan._typing import Tensor, TensorLike
from sampan.distribution.distribution import (
    Distribution,
    Shape,
    check_kind,
    parameters,
)
from sampan.distribution.kl import own_kl


@own_kl
class Normal(Distribution):
    """Mean `loc` and standard deviation `scale`. With a complex `loc` the two parts share the variance."""

    def __init__(self, loc: TensorLike, scale: TensorLike, name: str | None = None) -> None:
        self._is_complex = loc.is_complex() if isinstance(loc, Tensor) else np.iscomplexobj(loc)
        if self._is_complex:
            self.loc = loc if isinstance(loc, Tensor) else sampan.to_tensor(loc)
            self.scale = parameters(self, _C.real(self.loc), scale, broadcasts=False)[1]
        else:
            given = isinstance(loc, Tensor) and isinstance(scale, Tensor)
            self.loc, self.scale = parameters(self, loc, scale, broadcasts=not given)
        self._like(self.mean, name=name)

    @property
    def mean(self) -> Tensor:
        return parameters(self, self.loc, self.scale)[0]

    @property
    def variance(self) -> Tensor:
        return _C.square(parameters(self, self.loc, self.scale)[1])

    def _half_rank(self) -> float:
        return 1.0 if self._is_complex else 0.5

    def _squared(self, x: Tensor) -> Tensor:
        return x * _C.conj(x) if self._is_complex else _C.square(x)

    def sample(self, shape: Shape = (), seed: int = 0) -> Tensor:
        """Draws, through which gradients flow as in `rsample`. A seed other than 0 gives the same ones each time."""
        return self.loc + _C.normal(self._extend_shape(shape), 0.0, 1.0, self.dtype, seed) * self.scale

    def rsample(self, shape: Shape = ()) -> Tensor:
        return Normal.sample(self, shape)

    def _log_normalizer(self, scale: Tensor) -> Tensor:
        return 2 * _C.log(scale) + math.log(math.pi) if self._is_complex else _C.log(scale) + math.log(math.tau) / 2

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._squared((self._value(value) - self.loc) / self.scale)
        return distance * -self._half_rank() - self._log_normalizer(self.scale)

    def entropy(self) -> Tensor:
        return self._log_normalizer(parameters(self, self.loc, self.scale)[1]) + self._half_rank()

    def kl_divergence(self, other: Normal) -> Tensor:
        check_kind(other, Normal)
        if self._is_complex != other._is_complex:
            raise ValueError("kl_divergence: one Normal is complex and the other is real")
        ratio, distance = self.scale / other.scale, self._squared((self.loc - other.loc) / other.scale)
        return (_C.square(ratio) - 1 - 2 * _C.log(ratio) + distance) * self._half_rank()
