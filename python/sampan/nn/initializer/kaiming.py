"""Initializers for rectifier networks (He et al., 2015)."""

from __future__ import annotations

import math

from sampan._C import Tensor
from sampan.nn.initializer.initializer import Initializer, calculate_gain, sample_centered

__all__ = ["KaimingNormal", "KaimingUniform"]


class MSRAInitializer(Initializer):
    """Draws with the deviation `gain / sqrt(fan)`, where `mode` picks the fan and `nonlinearity` the gain."""

    def __init__(
        self,
        uniform: bool = True,
        fan_in: float | None = None,
        seed: int = 0,
        negative_slope: float = 0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        if mode not in ("fan_in", "fan_out"):
            raise ValueError(f"{type(self).__name__}: mode is {mode!r}; expected 'fan_in' or 'fan_out'")
        if mode == "fan_out" and fan_in is not None:
            raise ValueError(f"{type(self).__name__}: fan_in cannot be given when mode is 'fan_out'")
        self._uniform, self._fan_in, self._seed = uniform, fan_in, seed
        self._negative_slope, self._nonlinearity, self._mode = negative_slope, nonlinearity, mode

    def _value_for(self, param: Tensor) -> Tensor:
        fan_in, fan_out = self._compute_fans(param)
        fan = fan_out if self._mode == "fan_out" else self._fan_in or fan_in
        gain = calculate_gain(self._nonlinearity, self._negative_slope)
        return sample_centered(param, gain / math.sqrt(fan or 1), self._uniform, self._seed)


class KaimingNormal(MSRAInitializer):
    """Normal values of deviation `gain / sqrt(fan)`."""

    def __init__(
        self, fan_in: float | None = None, negative_slope: float = 0.0, nonlinearity: str = "relu", mode: str = "fan_in"
    ) -> None:
        super().__init__(False, fan_in, 0, negative_slope, nonlinearity, mode)


class KaimingUniform(MSRAInitializer):
    """Uniform values within `gain * sqrt(3 / fan)` of zero."""

    def __init__(
        self, fan_in: float | None = None, negative_slope: float = 0.0, nonlinearity: str = "relu", mode: str = "fan_in"
    ) -> None:
        super().__init__(True, fan_in, 0, negative_slope, nonlinearity, mode)
