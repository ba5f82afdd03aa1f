"""The Gumbel distribution."""

from __future__ import annotations

import math

import numpy as np

from sampan import _C
from sampan._typing import Tensor, TensorLike
from sampan.distribution.distribution import (
    Distribution,
    Shape,
    on_support,
    open_uniform,
    parameters,
)


class Gumbel(Distribution):
    """The limit of the largest of many draws, with mode `loc`."""

    def __init__(self, loc: TensorLike, scale: TensorLike) -> None:
        self.loc, self.scale = parameters(self, loc, scale)
        self._like(self.loc)

    @property
    def mean(self) -> Tensor:
        return self.loc + np.euler_gamma * self.scale

    @property
    def variance(self) -> Tensor:
        return _C.square(self.stddev)

    @property
    def stddev(self) -> Tensor:
        return math.pi / math.sqrt(6) * self.scale

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.loc - self.scale * _C.log(-_C.log(open_uniform(self._extend_shape(shape), self.dtype)))

    def log_prob(self, value: Tensor) -> Tensor:
        below = (self.loc - self._value(value)) / self.scale
        return on_support(below == math.inf, below, 0, lambda z: z - _C.exp(z) - _C.log(self.scale))

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        return _C.exp(-_C.exp((self.loc - self._value(value)) / self.scale))

    def entropy(self) -> Tensor:
        return _C.log(self.scale) + (1 + np.euler_gamma)
