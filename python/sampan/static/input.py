"""The shape, dtype and name of an input."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sampan._C import Tensor
from sampan.framework.dtypes import DTypeLike, to_dtype

__all__ = ["InputSpec"]


def _checked_shape(shape: Any) -> tuple[int, ...]:
    if not isinstance(shape, list | tuple):
        raise TypeError(f"InputSpec: shape must be a list or a tuple, not {type(shape).__name__}")
    try:
        sizes = tuple(-1 if size is None else operator.index(size) for size in shape)
    except TypeError:
        raise ValueError(f"InputSpec: shape is {shape}; each size must be an integer or None") from None
    return tuple(max(size, -1) for size in sizes)


class InputSpec:
    """Describes an input of a function to export. A size of None or -1 is left open until the model runs."""

    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: DTypeLike | None = "float32",
        name: str | None = None,
        stop_gradient: bool = False,
    ) -> None:
        self.shape = _checked_shape(shape)
        self.dtype = to_dtype("float32" if dtype is None else dtype)
        self.name = name
        self.stop_gradient = stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> Self:
        """Describes a tensor."""
        if not isinstance(tensor, Tensor):
            raise ValueError(f"InputSpec.from_tensor: expected a Tensor, got {type(tensor).__name__}")
        return cls(tensor.shape, tensor.dtype, name or tensor.name)

    @classmethod
    def from_numpy(cls, ndarray: np.ndarray, name: str | None = None) -> Self:
        """Describes an array."""
        return cls(ndarray.shape, ndarray.dtype, name)

    def batch(self, batch_size: int | Sequence[int]) -> Self:
        """Puts a size in front of the shape."""
        sizes = list(batch_size) if isinstance(batch_size, Sequence) else [batch_size]
        if len(sizes) != 1:
            raise ValueError(f"InputSpec.batch: expected one size, got {sizes}")
        self.shape = _checked_shape([*sizes, *self.shape])
        return self

    def unbatch(self) -> Self:
        """Drops the first size of the shape."""
        if not self.shape:
            raise ValueError("InputSpec.unbatch: the shape has no size to drop")
        self.shape = self.shape[1:]
        return self

    def _key(self) -> tuple[Any, ...]:
        return tuple(self.shape), self.dtype, self.name, self.stop_gradient

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputSpec) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return "InputSpec(shape={}, dtype={}, name={}, stop_gradient={})".format(*self._key())
