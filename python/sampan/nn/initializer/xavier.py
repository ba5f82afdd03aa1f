"""Initializers that keep the variance of both activations and gradients (Glorot and Bengio, 2010)."""

from __future__ import annotations

import math

from sampan._C import Tensor
from sampan.nn.initializer.initializer import Initializer, sample_centered

__all__ = ["XavierNormal", "XavierUniform"]


class XavierInitializer(Initializer):
    """Draws with the deviation `gain * sqrt(2 / (fan_in + fan_out))`."""

    def __init__(
        self,
        uniform: bool = True,
        fan_in: float | None = None,
        fan_out: float | None = None,
        seed: int = 0,
        gain: float = 1.0,
    ) -> None:
        self._uniform, self._fan_in, self._fan_out, self._seed, self._gain = uniform, fan_in, fan_out, seed, gain

    def _value_for(self, param: Tensor) -> Tensor:
        fan_in, fan_out = self._compute_fans(param)
        fans = (self._fan_in or fan_in) + (self._fan_out or fan_out)
        return sample_centered(param, self._gain * math.sqrt(2 / (fans or 1)), self._uniform, self._seed)


class XavierNormal(XavierInitializer):
    """Normal values of deviation `gain * sqrt(2 / (fan_in + fan_out))`."""

    def __init__(
        self, fan_in: float | None = None, fan_out: float | None = None, gain: float = 1.0, name: str | None = None
    ) -> None:
        super().__init__(False, fan_in, fan_out, 0, gain)


class XavierUniform(XavierInitializer):
    """Uniform values within `gain * sqrt(6 / (fan_in + fan_out))` of zero."""

    def __init__(
        self, fan_in: float | None = None, fan_out: float | None = None, gain: float = 1.0, name: str | None = None
    ) -> None:
        super().__init__(True, fan_in, fan_out, 0, gain)
