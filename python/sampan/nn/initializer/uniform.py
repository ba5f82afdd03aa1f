"""Initializing from a uniform distribution."""

from __future__ import annotations

from sampan._C import Tensor
from sampan.nn.initializer.initializer import Initializer, sampling_dtype
from sampan.tensor import random

__all__ = ["Uniform"]


class UniformInitializer(Initializer):
    """`Uniform` with its older arguments. `diag_num` values, `diag_step` apart, are set to `diag_val`."""

    def __init__(
        self,
        low: float = -1.0,
        high: float = 1.0,
        seed: int = 0,
        diag_num: int = 0,
        diag_step: int = 0,
        diag_val: float = 1.0,
    ) -> None:
        if low > high:
            raise ValueError(f"Uniform: low ({low}) must not exceed high ({high})")
        self._low, self._high, self._seed = low, high, seed
        self._diag_num, self._diag_step, self._diag_val = diag_num, diag_step, diag_val

    def _value_for(self, param: Tensor) -> Tensor:
        value = random.uniform(param.shape, sampling_dtype(param), self._low, self._high, self._seed)
        if self._diag_num:
            stride = self._diag_step + 1
            value.reshape([-1])[: self._diag_num * stride : stride] = self._diag_val
        return value


class Uniform(UniformInitializer):
    """Draws from `[low, high)`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        super().__init__(low, high)
