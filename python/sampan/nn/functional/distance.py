"""Distances between vectors."""

from __future__ import annotations

import sampan
from sampan import _C
from sampan._C import Tensor
from sampan._decorators import keywords

__all__ = ["cosine_similarity", "pairwise_distance"]


@keywords(axis="dim")
def cosine_similarity(x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-08) -> Tensor:
    """The dot product along `axis`, over the product of the two lengths or `eps`, whichever is larger."""
    x1, x2 = sampan.broadcast_tensors([x1, x2])
    first, second = (sampan.norm(x, 2, axis, keepdim=True) for x in (x1, x2))
    # Shortening one vector keeps the products in range.
    unit = _C.stop_gradient(first).clip(min=1)
    lengths = _C.maximum(first / unit * second, eps / unit)
    return ((x1 / unit * x2).sum(axis, keepdim=True) / lengths).squeeze(axis)


@keywords(x="x1", y="x2", epsilon="eps")
def pairwise_distance(
    x: Tensor, y: Tensor, p: float = 2.0, epsilon: float = 1e-06, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The `p`-norm of `x - y + epsilon` along the last axis."""
    return sampan.norm(x - y + epsilon, p, -1, keepdim)
