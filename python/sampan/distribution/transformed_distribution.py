"""Distributions of transformed draws."""

from __future__ import annotations

from collections.abc import Sequence

from sampan._typing import Tensor
from sampan.distribution.distribution import (
    Distribution,
    Shape,
    sum_last,
)
from sampan.distribution.transform import ChainTransform, Transform, log_volume_change


class TransformedDistribution(Distribution):
    """The distribution of a draw of `base` after each of `transforms` in turn."""

    def __init__(self, base: Distribution, transforms: Sequence[Transform]) -> None:
        if not isinstance(base, Distribution):
            raise TypeError(f"TransformedDistribution: base must be a Distribution, not {type(base).__name__}")
        self._base, self._transforms, self._chain = base, transforms, ChainTransform(transforms)
        shape, needed = (*base.batch_shape, *base.event_shape), self._chain._domain.event_rank
        if len(shape) < needed:
            raise ValueError(f"TransformedDistribution: a draw is {list(shape)}, and the transforms need {needed} axes")
        shape = tuple(self._chain.forward_shape(shape))
        split = len(shape) - self._chain._codomain.event_rank - max(len(base.event_shape) - needed, 0)
        super().__init__(shape[:split], shape[split:])

    def sample(self, shape: Shape = ()) -> Tensor:
        return self._chain.forward(self._base.sample(shape))

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self._chain.forward(self._base.rsample(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        x, rank, change = value, len(self.event_shape), 0
        for transform in reversed(self._transforms):
            if not transform._is_injective():
                raise NotImplementedError(f"log_prob: {type(transform).__name__} is not one-to-one")
            x = transform.inverse(x)
            rank += transform._domain.event_rank - transform._codomain.event_rank
            change = change + log_volume_change(transform, x, rank)
        return sum_last(self._base.log_prob(x), rank - len(self._base.event_shape)) - change
