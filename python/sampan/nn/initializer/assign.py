"""Initializing with given values."""

from __future__ import annotations

from typing import Any

import numpy as np

import sampan
from sampan._C import Tensor
from sampan.nn.initializer.initializer import Initializer

__all__ = ["Assign"]


class NumpyArrayInitializer(Initializer):
    """`Assign` for an array."""

    def __init__(self, value: np.ndarray) -> None:
        self._value = value

    def _value_for(self, param: Tensor) -> Tensor:
        return sampan.to_tensor(self._value)


class Assign(NumpyArrayInitializer):
    """Copies an array, list or tensor. The parameter keeps its dtype and takes the value's shape."""

    def __init__(self, value: Any, name: str | None = None) -> None:
        if not isinstance(value, (np.ndarray, list, tuple, Tensor)):
            raise TypeError(f"Assign: value must be an array, list or Tensor, not {type(value).__name__}")
        super().__init__(np.array(value))
