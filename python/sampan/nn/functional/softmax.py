"""Softmax and its logarithm."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sampan import _C
from sampan._decorators import in_place, keywords
from sampan._errors import explained

if TYPE_CHECKING:
    from sampan._typing import DTypeLike, Tensor

__all__ = ["log_softmax", "softmax", "softmax_"]


@keywords(x="input", axis="dim", out=True)
def softmax(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """`exp(x)`, scaled to sum to one along `axis`. With `dtype`, `x` is cast first."""
    return _C.softmax(x if dtype is None else x.astype(dtype), axis)


@explained
def log_softmax(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`, which stays finite where that rounds to zero."""
    return _C.log_softmax(x if dtype is None else x.astype(dtype), axis)


softmax_ = in_place(softmax)
