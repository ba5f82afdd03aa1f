"""The multinomial distribution."""

from __future__ import annotations

import numpy as np

import sampan
from sampan import _C
from sampan._typing import Tensor, TensorLike
from sampan.distribution.binomial import expectation
from sampan.distribution.distribution import (
    Distribution,
    Shape,
    on_support,
    parameters,
    wide,
    xlogy,
)
from sampan.framework import dtypes


def _share_out(counts: Tensor, weights: Tensor) -> Tensor:
    """Draws for pairs of categories together, and then splits each pair's count with a binomial draw."""
    size = weights.shape[-1]
    if size == 1:
        return counts
    pairs = _C.pad(weights, [0] * weights.ndim, [0] * (weights.ndim - 1) + [size % 2], 0)
    left, both = pairs[..., ::2], pairs[..., ::2] + pairs[..., 1::2]
    totals = _share_out(counts, both)
    firsts = sampan.binomial(totals, _C.broadcast_to(_C.where(both == 0, 0, left / both), totals.shape))
    return _C.flatten(_C.stack([firsts, totals - firsts], -1), -2, -1)[..., :size]


class Multinomial(Distribution):
    """How often each category comes up in `total_count` draws, in proportion to the last axis of `probs`."""

    def __init__(self, total_count: int, probs: TensorLike) -> None:
        if not isinstance(total_count, (int, np.integer)) or total_count < 1:
            raise ValueError(f"Multinomial: total_count must be a positive integer, not {total_count!r}")
        (weights,) = parameters(self, probs)
        if weights.ndim == 0 or weights.shape[-1] == 0:
            raise ValueError(f"Multinomial: probs is {list(weights.shape)}; it needs an axis of categories")
        self.total_count, self.probs = int(total_count), weights / weights.sum(-1, keepdim=True)
        self._like(self.probs, 1)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: Shape = ()) -> Tensor:
        counts = _C.full([*self._extend_shape(shape)[:-1], 1], self.total_count, dtypes.int64)
        return self._value(_share_out(counts, _C.detach(*wide(self.probs))))

    def log_prob(self, value: Tensor) -> Tensor:
        """The log-probability of these counts, among all with the same sum."""
        p, counts = wide(self.probs, value)
        terms = on_support(counts < 0, counts, 0, lambda k: xlogy(k, p) - (k + 1).lgamma())
        return self._value(terms.sum(-1) + (counts.clip(0).sum(-1) + 1).lgamma())

    def entropy(self) -> Tensor:
        n, p = wide(self.total_count, self.probs)
        p = p / p.sum(-1, keepdim=True)
        terms = expectation(n, p, lambda k: (k + 1).lgamma()) - xlogy(n * p, p)
        return self._value(terms.sum(-1) - (n + 1).lgamma())
