"""Distances between vectors as layers."""

from __future__ import annotations

from sampan._C import Tensor
from sampan._decorators import keywords
from sampan.nn import functional as F
from sampan.nn.layer.layers import Layer, attribute_alias, describe

__all__ = ["CosineSimilarity", "PairwiseDistance"]


class CosineSimilarity(Layer):
    """The cosine of the angle between vectors along an axis."""

    dim = attribute_alias("_axis")

    @keywords(axis="dim")
    def __init__(self, axis: int = 1, eps: float = 1e-08) -> None:
        super().__init__()
        self._axis, self._eps = axis, eps

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.cosine_similarity(x1, x2, self._axis, self._eps)

    def extra_repr(self) -> str:
        return describe(axis=self._axis, eps=self._eps)


class PairwiseDistance(Layer):
    """The `p`-norm of `x - y + epsilon` along the last axis."""

    eps = attribute_alias("epsilon")
    norm = attribute_alias("p")

    @keywords(epsilon="eps")
    def __init__(self, p: float = 2.0, epsilon: float = 1e-06, keepdim: bool = False, name: str | None = None) -> None:
        super().__init__()
        self.p, self.epsilon, self.keepdim, self.name = p, epsilon, keepdim, name

    @keywords(x="x1", y="x2")
    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return F.pairwise_distance(x, y, self.p, self.epsilon, self.keepdim)

    def extra_repr(self) -> str:
        return describe(self.name, p=self.p)
