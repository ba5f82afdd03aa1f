"""Distances between vectors."""

from __future__ import annotations

import sampan
from sampan._C import Tensor
from sampan._decorators import keywords

__all__ = ["cosine_similarity", "pairwise_distance"]


@keywords(axis="dim")
def cosine_similarity(x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-08) -> Tensor:
    """The dot product along `axis`, over the product of the two lengths or `eps`, whichever is larger."""
    x1, x2 = sampan.broadcast_tensors([x1, x2])
    lengths = sampan.norm(x1, 2, axis) * sampan.norm(x2, 2, axis)
    return (x1 * x2).sum(axis) / lengths.clip(min=eps)


@keywords(x="x1", y="x2", epsilon="eps")
def pairwise_distance(
    x: Tensor, y: Tensor, p: float = 2.0, epsilon: float = 1e-06, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The `p`-norm of `x - y + epsilon` along the last axis."""
    return sampan.norm(x - y + epsilon, p, -1, keepdim)
