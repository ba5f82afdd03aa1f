"""The two kinds of dataset, and ways to combine and split them."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import sampan
from sampan.framework.random import Generator

if TYPE_CHECKING:
    from sampan._typing import Tensor

__all__ = [
    "ChainDataset",
    "ComposeDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "Subset",
    "TensorDataset",
    "random_split",
]

T = TypeVar("T")


class Dataset(Generic[T]):
    """Samples that are read by index. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: int) -> T:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class IterableDataset(Dataset[T]):
    """A stream of samples. A subclass defines `__iter__`, and shares the work out with `get_worker_info`."""

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __getitem__(self, idx: int) -> T:
        raise TypeError(f"{type(self).__name__} is an IterableDataset, which cannot be indexed")

    def __len__(self) -> int:
        # list() asks for a length, and goes on without one only after a TypeError.
        raise TypeError(f"{type(self).__name__} is an IterableDataset, which has no length")


def _indexable(owner: object, datasets: Iterable[Dataset]) -> list[Dataset]:
    parts = list(datasets)
    if not parts:
        raise ValueError(f"{type(owner).__name__}: datasets is empty")
    if any(isinstance(part, IterableDataset) for part in parts):
        raise TypeError(f"{type(owner).__name__}: an IterableDataset cannot be indexed; see ChainDataset")
    return parts


def _check_same_length(owner: object, parts: Sequence[Any]) -> None:
    lengths = [len(part) for part in parts]
    if len(set(lengths)) != 1:
        raise ValueError(f"{type(owner).__name__}: the parts must have one length, but have {lengths}")


class TensorDataset(Dataset[tuple]):
    """Sample i is the tuple of each tensor's row i."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        _check_same_length(self, tensors)
        self.tensors = tensors

    def __getitem__(self, index: int) -> tuple:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class ComposeDataset(Dataset[tuple]):
    """Datasets side by side: sample i holds the fields of every dataset's sample i."""

    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self.datasets = _indexable(self, datasets)
        _check_same_length(self, self.datasets)

    def __getitem__(self, idx: int) -> tuple:
        fields: list[Any] = []
        for dataset in self.datasets:
            sample = dataset[idx]
            fields += sample if isinstance(sample, list | tuple) else [sample]
        return tuple(fields)

    def __len__(self) -> int:
        return len(self.datasets[0])


class ConcatDataset(Dataset[T]):
    """Indexed datasets end to end."""

    def __init__(self, datasets: Iterable[Dataset[T]]) -> None:
        self.datasets = _indexable(self, datasets)
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """The running total of the items' lengths."""
        return list(itertools.accumulate(map(len, sequence)))

    def __getitem__(self, idx: int) -> T:
        if not -len(self) <= idx < len(self):
            raise IndexError(f"ConcatDataset: index {idx} is out of range for {len(self)} samples")
        idx %= len(self)
        part = bisect.bisect_right(self.cumulative_sizes, idx)
        return self.datasets[part][idx - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[T]):
    """Streams end to end."""

    def __init__(self, datasets: Iterable[IterableDataset[T]]) -> None:
        self.datasets = list(datasets)
        if not all(isinstance(part, IterableDataset) for part in self.datasets):
            raise TypeError("ChainDataset: each dataset must be an IterableDataset; see ConcatDataset")

    def __iter__(self) -> Iterator[T]:
        return itertools.chain.from_iterable(self.datasets)


class Subset(Dataset[T]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[T], indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, idx: int) -> T:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(dataset: Dataset[T], lengths: Sequence[float], generator: Generator | None = None) -> list[Subset[T]]:
    """Deals the samples at random into subsets of the given lengths, or fractions that add up to 1."""
    if not isinstance(generator, Generator | None):  # there is only one, which randperm draws on
        raise TypeError(f"random_split: generator must be a Generator or None, not {type(generator).__name__}")
    total = len(dataset)
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        for spare in range(total - sum(counts)):
            counts[spare % len(counts)] += 1
    else:
        counts = [int(length) for length in lengths]
    if sum(counts) != total or any(count < 0 for count in counts):
        raise ValueError(f"random_split: lengths {list(lengths)} must add up to the dataset's {total}, or to 1")
    order = sampan.randperm(total).tolist()
    return [Subset(dataset, order[end - count : end]) for count, end in zip(counts, itertools.accumulate(counts))]
