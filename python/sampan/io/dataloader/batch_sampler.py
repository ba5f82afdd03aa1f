"""Samplers that yield a list of indices for each batch."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sized
from typing import Any, TypeVar

import numpy as np

from sampan.io.dataloader.arguments import checked_count
from sampan.io.dataloader.dataset import IterableDataset
from sampan.io.dataloader.sampler import RandomSampler, Sampler, SequenceSampler

__all__ = ["BatchSampler", "DistributedBatchSampler"]

T = TypeVar("T")


def in_batches(items: Iterable[T], size: int, drop_last: bool) -> Iterator[list[T]]:
    """Lists of `size` items. The last may be shorter, or is dropped."""
    stream = iter(items)
    while len(batch := list(itertools.islice(stream, size))) == size:
        yield batch
    if batch and not drop_last:
        yield batch


def _batch_count(samples: int, size: int, drop_last: bool) -> int:
    return samples // size if drop_last else -(-samples // size)


class BatchSampler(Sampler[list[int]]):
    """Groups the indices of `dataset`, or those that `sampler` yields."""

    def __init__(
        self,
        dataset: Sized | None = None,
        sampler: Iterable[int] | None = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (sampler is None):
            raise ValueError("BatchSampler: give either dataset or sampler")
        if isinstance(dataset, IterableDataset):
            raise TypeError("BatchSampler: an IterableDataset has no indices to sample")
        if dataset is not None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        elif shuffle:
            raise ValueError("BatchSampler: shuffle cannot be combined with sampler, which sets the order")
        self.sampler: Any = sampler
        self.shuffle = shuffle
        self.batch_size = checked_count(self, "batch_size", batch_size)
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return in_batches(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return _batch_count(len(self.sampler), self.batch_size, self.drop_last)


class DistributedBatchSampler(BatchSampler):
    """One rank's share of each global batch. Samples from the start repeat until all ranks have as many.

    `num_replicas` and `rank` default to what the launcher put in the environment.
    """

    def __init__(
        self,
        dataset: Sized,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        if num_replicas is None:
            num_replicas = int(os.environ.get("PADDLE_TRAINERS_NUM", "1"))
        if rank is None:
            rank = int(os.environ.get("PADDLE_TRAINER_ID", "0"))
        self.dataset = dataset
        self.batch_size = checked_count(self, "batch_size", batch_size)
        self.nranks = checked_count(self, "num_replicas", num_replicas)
        self.local_rank = checked_count(self, "rank", rank, least=0)
        if rank >= num_replicas:
            raise ValueError(f"DistributedBatchSampler: rank {rank} must be less than num_replicas ({num_replicas})")
        self.shuffle = shuffle
        self.drop_last = drop_last
        self.epoch = 0
        self.num_samples = -(-len(dataset) // self.nranks)
        self.total_size = self.num_samples * self.nranks

    def set_epoch(self, epoch: int) -> None:
        """Sets the seed of the next shuffle, which all ranks must share. Each pass adds 1 to it."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        indices = np.resize(np.arange(len(self.dataset)), self.total_size)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(indices)
            self.epoch += 1
        for everyone in in_batches(indices.tolist(), self.batch_size * self.nranks, self.drop_last):
            share = len(everyone) // self.nranks
            yield everyone[self.local_rank * share : (self.local_rank + 1) * share]

    def __len__(self) -> int:
        return _batch_count(self.num_samples, self.batch_size, self.drop_last)
