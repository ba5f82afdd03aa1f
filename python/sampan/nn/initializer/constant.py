"""Initializing with one value."""

from __future__ import annotations

import sampan
from sampan._C import Tensor
from sampan.nn.initializer.initializer import Initializer

__all__ = ["Constant"]


class ConstantInitializer(Initializer):
    """`Constant` with its older arguments."""

    def __init__(self, value: float = 0.0, force_cpu: bool = False) -> None:
        self._value = value

    def _value_for(self, param: Tensor) -> Tensor:
        return sampan.full(param.shape, self._value, param.dtype)


class Constant(ConstantInitializer):
    """Fills with `value`."""

    def __init__(self, value: float = 0.0) -> None:
        super().__init__(value)
