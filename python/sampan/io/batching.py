"""Batches from a reader: a function that returns an iterator of samples."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from sampan.io.dataloader.batch_sampler import in_batches

__all__ = ["batch"]

T = TypeVar("T")


def batch(
    reader: Callable[[], Iterable[T]], batch_size: int, drop_last: bool = False
) -> Callable[[], Iterator[list[T]]]:
    """A reader of lists of `batch_size` samples. The last may be shorter, or is dropped."""
    if (size := int(batch_size)) < 1:
        raise ValueError(f"batch: batch_size must be at least 1, but is {batch_size}")
    return lambda: in_batches(reader(), size, drop_last)
