"""Losses for very many classes, which have weights of their own."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import sampan
from sampan._C import Tensor
from sampan.base.param_attr import ParamAttrLike
from sampan.nn import functional as F
from sampan.nn.layer.layers import Layer

__all__ = ["AdaptiveLogSoftmaxWithLoss", "HSigmoidLoss"]


class HSigmoidLoss(Layer):
    """`functional.hsigmoid_loss` with its weights. If `is_custom`, `num_classes` counts your tree's inner nodes."""

    def __init__(
        self,
        feature_size: int,
        num_classes: int,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        is_custom: bool = False,
        is_sparse: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        nodes = num_classes if is_custom else num_classes - 1
        if nodes < 1:
            raise ValueError(f"HSigmoidLoss: num_classes is {num_classes}, which leaves the tree no inner node")
        self._num_classes, self._is_custom, self._is_sparse, self._name = num_classes, is_custom, is_sparse, name
        self.weight = self.create_parameter([nodes, feature_size], weight_attr)
        self.bias = self.create_parameter([nodes, 1], bias_attr, is_bias=True)

    def forward(
        self, input: Tensor, label: Tensor, path_table: Tensor | None = None, path_code: Tensor | None = None
    ) -> Tensor:
        return F.hsigmoid_loss(input, label, max(self._num_classes, 2), self.weight, self.bias, path_table, path_code)


class AdaptiveLogSoftmaxWithLoss(Layer):
    """`functional.adaptive_log_softmax_with_loss` with its weights. Each cluster is `div_value` times narrower."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        div_value: float = 4.0,
        head_bias: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        if not len(cutoffs) or any(a >= b or b != int(b) for a, b in itertools.pairwise([0, *cutoffs, n_classes])):
            raise ValueError(
                f"AdaptiveLogSoftmaxWithLoss: cutoffs are {cutoffs}; expected rising integers, 1 to {n_classes - 1}"
            )
        self.in_features, self.n_classes, self.div_value = in_features, n_classes, div_value
        self.cutoffs = [*map(int, cutoffs), n_classes]
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(cutoffs)
        self.head_size = self.shortlist_size + self.n_clusters
        self.head_weight = self.create_parameter([in_features, self.head_size], weight_attr)
        self.head_bias = self.create_parameter([self.head_size], bias_attr, is_bias=True) if head_bias else None
        for i, (low, high) in enumerate(itertools.pairwise(self.cutoffs)):
            width = int(in_features // div_value ** (i + 1))
            for j, shape in enumerate(([in_features, width], [width, high - low])):
                self.add_parameter(f"tail_weight_{i}_{j}", self.create_parameter(shape, weight_attr))

    @property
    def tail_weights(self) -> list[list[Tensor]]:
        """For each cluster, the weight that narrows the input and the one that scores its classes."""
        return [[self._parameters[f"tail_weight_{i}_{j}"] for j in range(2)] for i in range(self.n_clusters)]

    def forward(self, input: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        return F.adaptive_log_softmax_with_loss(
            input, label, self.head_weight, self.tail_weights, self.cutoffs, self.head_bias
        )

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities of all classes."""
        head = F.log_softmax(F.linear(input, self.head_weight, self.head_bias))
        tails = [
            F.log_softmax(input @ narrow @ score) + head[..., i : i + 1]
            for i, (narrow, score) in enumerate(self.tail_weights, self.shortlist_size)
        ]
        return sampan.concat([head[..., : self.shortlist_size], *tails], -1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest classes. The clusters are scored only for the rows in which one leads the head."""
        best = F.linear(input, self.head_weight, self.head_bias).argmax(-1)
        unsure = best >= self.shortlist_size
        best[unsure] = self.log_prob(input[unsure]).argmax(-1)
        return best
