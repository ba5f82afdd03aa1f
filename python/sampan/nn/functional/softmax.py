"""Softmax and its logarithm."""

from __future__ import annotations

from typing import TYPE_CHECKING

import sampan
from sampan import _C
from sampan._decorators import in_place, keywords
from sampan._errors import explained

if TYPE_CHECKING:
    from sampan._typing import DTypeLike, Tensor

__all__ = ["gumbel_softmax", "log_softmax", "softmax", "softmax_"]


@keywords(x="input", axis="dim", out=True)
def softmax(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """`exp(x)`, scaled to sum to one along `axis`. With `dtype`, `x` is cast first."""
    return _C.softmax(x if dtype is None else x.astype(dtype), axis)


@explained
def log_softmax(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`, which stays finite where that rounds to zero."""
    return _C.log_softmax(x if dtype is None else x.astype(dtype), axis)


@explained
def gumbel_softmax(
    x: Tensor, temperature: float = 1.0, hard: bool = False, axis: int = -1, name: str | None = None
) -> Tensor:
    """A differentiable draw from the logits x. If `hard` it is one-hot, with the gradient of the soft draw."""
    if not temperature > 0:
        raise ValueError(f"gumbel_softmax: temperature is {temperature}; it must be positive")
    uniform = sampan.rand(x.shape, x.dtype if x.dtype == sampan.float64 else sampan.float32).clip(min=1e-30)
    soft = _C.softmax((x - (-uniform.log()).log()) / temperature, axis)
    if hard and x.ndim:
        positions = sampan.arange(x.shape[axis]).reshape([-1] + [1] * (x.ndim - 1 - axis % x.ndim))
        soft = (positions == soft.argmax(axis, keepdim=True)).astype(soft.dtype) + (soft - _C.stop_gradient(soft))
    return soft.astype(x.dtype)


softmax_ = in_place(softmax)
