"""CIFAR-10 and CIFAR-100."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from sampan.dataset.common import Published, choose
from sampan.framework.safe_pickle import NotAllowed, read_pickle
from sampan.utils.archive import PathLike, read_members
from sampan.vision.datasets._base import ImageDataset, Transform

_ADDRESS = "https://dataset.bj.bcebos.com/cifar/cifar-{}-python.tar.gz"


def _read_batch(data: bytes, name: str) -> list[tuple[np.ndarray, int]]:
    try:
        batch = {key.decode() if isinstance(key, bytes) else key: x for key, x in read_pickle(io.BytesIO(data)).items()}
        labels = batch["fine_labels" if "fine_labels" in batch else "labels"]
        return list(zip(np.reshape(batch["data"], (len(labels), 3 * 32 * 32)), labels))
    except NotAllowed as error:
        raise ValueError(f"{name} holds {error}, which is refused, as unpickling can run code") from None
    except Exception as error:  # unpickling damaged bytes raises nearly every type
        raise ValueError(f"{name} is not a batch of CIFAR images ({type(error).__name__}: {error})") from error


class Cifar10(ImageDataset):
    """Photographs of ten classes: a 32 x 32 RGB image and a 0-d label. The file is the archive's Python version."""

    _published = Published("cifar", _ADDRESS.format(10), "c58f30108f718f92721af3b95e74349a")
    _batches = (r"data_batch_\d+", "test_batch")

    def __init__(
        self,
        data_file: PathLike | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(transform, backend)
        self.mode = choose(self, "mode", mode, ("train", "test"))
        self.data_file = self._published.locate(data_file, "data_file", download)
        batches = read_members(self.data_file, self._batches[self.mode == "test"])
        if not batches:
            raise ValueError(f"{self.data_file} holds no {self.mode} batches of {type(self).__name__}'s Python version")
        self.data = [
            row for name in sorted(batches) for row in _read_batch(batches.pop(name), f"{self.data_file}:{name}")
        ]

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        pixels, label = self.data[idx]
        return self._prepare(np.reshape(pixels, (3, 32, 32)).transpose(1, 2, 0)), np.array(label, np.int64)

    def __len__(self) -> int:
        return len(self.data)


class Cifar100(Cifar10):
    """Photographs of a hundred classes, in the form of `Cifar10`."""

    _published = Published("cifar", _ADDRESS.format(100), "eb9058c3a382ffc7106e4002c42a8d85")
    _batches = ("train", "test")
