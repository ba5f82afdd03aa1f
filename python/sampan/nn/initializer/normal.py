"""Initializing from a normal distribution, whole or truncated."""

from __future__ import annotations

import sampan
from sampan._C import Tensor
from sampan.nn.initializer.initializer import Initializer, sampling_dtype
from sampan.tensor import random

__all__ = ["Normal", "TruncatedNormal"]


class NormalInitializer(Initializer):
    """`Normal` with its older arguments."""

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        self._mean, self._std_dev, self._seed = loc, scale, seed

    def _value_for(self, param: Tensor) -> Tensor:
        dtype = param.dtype if param.is_complex() else sampling_dtype(param)
        return random.gaussian(param.shape, self._mean, self._std_dev, self._seed, dtype)


class Normal(NormalInitializer):
    """Draws from a normal distribution."""

    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        super().__init__(mean, std)


class TruncatedNormalInitializer(Initializer):
    """`TruncatedNormal` with its older arguments."""

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0, a: float = -2.0, b: float = 2.0) -> None:
        if a > b:
            raise ValueError(f"TruncatedNormal: a ({a}) must not exceed b ({b})")
        if seed:
            raise NotImplementedError("TruncatedNormal: it takes no seed of its own; call paddle.seed instead")
        self._mean, self._std_dev, self._a, self._b = loc, scale, a, b

    def _value_for(self, param: Tensor) -> Tensor:
        dtype = sampling_dtype(param)
        if self._std_dev == 0:
            return sampan.full(param.shape, self._mean, dtype)
        return random.truncated_normal(param.shape, self._mean, self._std_dev, self._a, self._b, dtype)


class TruncatedNormal(TruncatedNormalInitializer):
    """Draws from the part of a normal distribution that lies between the values `a` and `b`."""

    def __init__(
        self, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, name: str | None = None
    ) -> None:
        super().__init__(mean, std, 0, a, b)
