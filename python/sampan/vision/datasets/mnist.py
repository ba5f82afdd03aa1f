"""MNIST and Fashion-MNIST."""

from __future__ import annotations

import gzip
import math
from pathlib import Path
from typing import Any

import numpy as np

from sampan.dataset.common import Published, choose
from sampan.utils.archive import PathLike, reading
from sampan.vision.datasets._base import ImageDataset, Transform

_FILES = ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1")


def _four_files(folder: str, remote: str, *digests: str) -> list[Published]:
    address = "https://dataset.bj.bcebos.com/{}/{}-ubyte.gz"
    return [Published(folder, address.format(remote, name), md5) for name, md5 in zip(_FILES, digests)]


def _read_idx(path: str, rank: int) -> np.ndarray:
    data = Path(path).read_bytes()
    if data.startswith(b"\x1f\x8b"):
        with reading(path):
            data = gzip.decompress(data)
    start = 4 + 4 * rank
    if data[:4] != bytes([0, 0, 8, rank]) or len(data) < start:
        raise ValueError(f"{path} is not an IDX file of {'images' if rank == 3 else 'labels'}")
    shape = np.frombuffer(data, ">u4", rank, 4).tolist()
    if len(data) - start != math.prod(shape):
        raise ValueError(f"{path} declares the shape {shape}, but holds {len(data) - start} values")
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape)


class MNIST(ImageDataset):
    """Handwritten digits: a 28 x 28 gray image and a label [1]. The files are IDX, gzipped or not."""

    _published = _four_files(
        "mnist",
        "mnist",
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )

    def __init__(
        self,
        image_path: PathLike | None = None,
        label_path: PathLike | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(transform, backend)
        self.mode = choose(self, "mode", mode, ("train", "test"))
        image_file, label_file = self._published[:2] if self.mode == "train" else self._published[2:]
        self.image_path = image_file.locate(image_path, "image_path", download)
        self.label_path = label_file.locate(label_path, "label_path", download)
        images, labels = _read_idx(self.image_path, 3), _read_idx(self.label_path, 1)
        if len(images) != len(labels):
            raise ValueError(f"{self.image_path} has {len(images)} images, but {self.label_path} {len(labels)} labels")
        self._shape = images.shape[1:]
        self.images = list(images.reshape(len(images), math.prod(self._shape)).astype(np.float32))
        self.labels = list(labels[:, None].astype(np.int64))

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        return self._prepare(np.reshape(self.images[idx], self._shape)), np.array(self.labels[idx], np.int64)

    def __len__(self) -> int:
        return len(self.labels)


class FashionMNIST(MNIST):
    """Ten kinds of clothing, in the form of `MNIST`."""

    _published = _four_files(
        "fashion-mnist",
        "fashion_mnist",
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )
