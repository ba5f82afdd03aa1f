"""Reads batches from a dataset, in whichever process holds it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from sampan.io.dataloader.batch_sampler import in_batches
from sampan.io.dataloader.dataset import IterableDataset

__all__ = ["Exhausted", "Fetcher"]


class Exhausted:
    """Stands in for a batch once a stream has ended."""


@dataclass
class Fetcher:
    """One pass over a dataset. Unless `batched`, single samples take the place of batches."""

    dataset: Any
    collate: Callable[[Any], Any]
    batched: bool
    batch_size: int | None
    drop_last: bool
    _stream: Iterator[Any] | None = None

    def restart(self) -> None:
        self._stream = None

    def fetch(self, indices: Any) -> Any:
        """The batch at `indices`, or a stream's next one."""
        if not isinstance(self.dataset, IterableDataset):
            return self.collate([self.dataset[index] for index in indices] if self.batched else self.dataset[indices])
        if self._stream is None:
            size = self.batch_size
            self._stream = iter(self.dataset) if size is None else in_batches(self.dataset, size, self.drop_last)
        samples = next(self._stream, Exhausted)
        return Exhausted if samples is Exhausted else self.collate(samples)
