"""Orders in which to read a dataset.

As in Paddle, shuffling and weighting draw on NumPy's global generator, so `np.random.seed` gives the same order.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

import sampan
from sampan.io.dataloader.arguments import checked_count

__all__ = ["RandomSampler", "Sampler", "SequenceSampler", "SubsetRandomSampler", "WeightedRandomSampler"]

T = TypeVar("T")


class Sampler(Generic[T]):
    """Yields indices. A subclass defines `__iter__` and `__len__`."""

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequenceSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        super().__init__(data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` random indices (by default as many as there are samples), or that many taken from `generator`."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterable[int] | None = None,
    ) -> None:
        super().__init__(data_source)
        self.replacement = replacement
        self._num_samples = None if num_samples is None else checked_count(self, "num_samples", num_samples)
        self.generator = generator
        if not replacement and self.num_samples > len(data_source):
            raise ValueError(f"RandomSampler: cannot draw {num_samples} of {len(data_source)} without replacement")

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            yield from itertools.islice(self.generator, self.num_samples)
        else:
            yield from np.random.choice(len(self.data_source), self.num_samples, self.replacement).tolist()

    def __len__(self) -> int:
        return self.num_samples


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices drawn in proportion to `weights`; from each row in turn, if it has two axes."""

    def __init__(self, weights: Any, num_samples: int, replacement: bool = True) -> None:
        self.weights = weights
        self.num_samples = checked_count(self, "num_samples", num_samples)
        self.replacement = replacement
        self._probabilities()

    def _probabilities(self) -> np.ndarray:
        rows = np.atleast_2d(np.asarray(self.weights, dtype=np.float64))
        if rows.ndim != 2 or not (np.isfinite(rows) & (rows >= 0)).all():
            raise ValueError("WeightedRandomSampler: weights must be finite, not negative, and of one or two axes")
        needed = 1 if self.replacement else self.num_samples
        if (np.count_nonzero(rows, axis=1) < needed).any():
            raise ValueError(f"WeightedRandomSampler: at least {needed} of the weights must be positive")
        return rows / rows.sum(axis=1, keepdims=True)

    def __iter__(self) -> Iterator[int]:
        for row in self._probabilities():
            yield from np.random.choice(len(row), self.num_samples, self.replacement, row).tolist()

    def __len__(self) -> int:
        return self.num_samples * len(self._probabilities())


class SubsetRandomSampler(Sampler[int]):
    """The given indices in a random order, which `seed` fixes."""

    def __init__(self, indices: Sequence[int]) -> None:
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return (self.indices[position] for position in sampan.randperm(len(self)).tolist())

    def __len__(self) -> int:
        return len(self.indices)
