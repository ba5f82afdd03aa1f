"""The segmentation task of PASCAL VOC 2012."""

from __future__ import annotations

import io
import tarfile
from typing import Any

import numpy as np

from sampan.dataset.common import Published, choose, parsing
from sampan.utils import try_import
from sampan.utils.archive import PathLike, reading
from sampan.vision.datasets._base import ImageDataset, Transform

_ARCHIVE = Published(
    "voc2012", "https://dataset.bj.bcebos.com/voc/VOCtrainval_11-May-2012.tar", "6cd6e144f989b92b3379bac3b3de84fd"
)
_ROOT = "VOCdevkit/VOC2012"
_LISTS = {"train": "trainval", "valid": "val", "test": "train"}


class VOC2012(ImageDataset):
    """A photograph and a map of its pixels' classes. As in Paddle, "train" includes both other modes."""

    def __init__(
        self,
        data_file: PathLike | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(transform, backend)
        listing = f"{_ROOT}/ImageSets/Segmentation/{_LISTS[choose(self, 'mode', mode, _LISTS)]}.txt"
        self.data_file = _ARCHIVE.locate(data_file, "data_file", download)
        with reading(self.data_file), tarfile.open(self.data_file) as tar:
            self._members = {member.name.removeprefix("./"): member for member in tar if member.isfile()}
        with parsing(self._read(listing), f"{self.data_file}:{listing}", "an image's name") as lines:
            names = list(filter(None, lines))
        self.data = [f"{_ROOT}/JPEGImages/{name}.jpg" for name in names]
        self.labels = [f"{_ROOT}/SegmentationClass/{name}.png" for name in names]

    def _read(self, name: str) -> bytes:
        if name not in self._members:
            raise ValueError(f"{self.data_file} holds no {name}")
        # Workers would share the position of a file that stayed open.
        with reading(self.data_file), tarfile.open(self.data_file) as tar:
            member: Any = tar.extractfile(self._members[name])
            return member.read()

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        pil = try_import("PIL.Image")
        image, classes = (pil.open(io.BytesIO(self._read(name))) for name in (self.data[idx], self.labels[idx]))
        return self._prepare(image), np.array(classes).astype(self.dtype) if self.backend == "cv2" else classes

    def __len__(self) -> int:
        return len(self.data)
