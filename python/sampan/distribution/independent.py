"""A batch of distributions taken as one."""

from __future__ import annotations

import sampan
from sampan._typing import Tensor
from sampan.distribution.distribution import (
    Distribution,
    Shape,
    check_kind,
    sum_last,
)
from sampan.distribution.kl import own_kl


@own_kl
class Independent(Distribution):
    """`base`, with its last `reinterpreted_batch_rank` batch axes counted as part of one event."""

    def __init__(self, base: Distribution, reinterpreted_batch_rank: int) -> None:
        if not isinstance(base, Distribution):
            raise TypeError(f"Independent: base must be a Distribution, not {type(base).__name__}")
        rank, batch = reinterpreted_batch_rank, tuple(base.batch_shape)
        if not 0 < rank <= len(batch):
            raise ValueError(f"Independent: cannot take {rank} axes from the batch shape {list(batch)}")
        self._base, self._reinterpreted_batch_rank = base, rank
        super().__init__(batch[:-rank], (*batch[-rank:], *base.event_shape))

    @property
    def mean(self) -> Tensor:
        return self._base.mean

    @property
    def variance(self) -> Tensor:
        return self._base.variance

    def sample(self, shape: Shape = ()) -> Tensor:
        return self._base.sample(shape)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self._base.rsample(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self._base.log_prob(value), self._reinterpreted_batch_rank)

    def entropy(self) -> Tensor:
        return sum_last(self._base.entropy(), self._reinterpreted_batch_rank)

    def kl_divergence(self, other: Independent) -> Tensor:
        check_kind(other, Independent)
        if self.event_shape != other.event_shape:
            raise ValueError(f"kl_divergence: the events are {list(self.event_shape)} and {list(other.event_shape)}")
        each = sampan.distribution.kl_divergence(self._base, other._base)
        return sum_last(each, each.ndim - max(len(self.batch_shape), len(other.batch_shape)))
