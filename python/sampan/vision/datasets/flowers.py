"""Oxford's 102 flowers."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from sampan.dataset.common import Published, choose
from sampan.utils import try_import
from sampan.utils.archive import PathLike, extract
from sampan.vision.datasets._base import ImageDataset, Transform
from sampan.vision.image import image_load

_HOME = "http://paddlemodels.bj.bcebos.com/flowers"
_IMAGES = Published("flowers", f"{_HOME}/102flowers.tgz", "52808999861908f626f3c1f4e79d11fa")
_LABELS = Published("flowers", f"{_HOME}/imagelabels.mat", "e0620be6f572b9609742df49c70aed4d")
_SPLITS = Published("flowers", f"{_HOME}/setid.mat", "a5357ecc9cb78c4bef273ce3793fc85c")

# Paddle trains on the published test set, which is the largest.
_SPLIT_NAMES = {"train": "tstid", "valid": "valid", "test": "trnid"}


def _read_row(path: str, variable: str) -> np.ndarray:
    matlab = try_import("scipy.io")
    try:
        return matlab.loadmat(path)[variable].ravel()
    except (KeyError, ValueError, IndexError, matlab.matlab.MatReadError) as error:
        raise ValueError(f"{path} is not a MATLAB file with the variable {variable!r}") from error


class Flowers(ImageDataset):
    """Photographs of flowers: an image and a label [1] from 1 to 102. The archive is unpacked beside itself."""

    def __init__(
        self,
        data_file: PathLike | None = None,
        label_file: PathLike | None = None,
        setid_file: PathLike | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(transform, backend)
        split = _SPLIT_NAMES[choose(self, "mode", mode, _SPLIT_NAMES)]
        images = _IMAGES.locate(data_file, "data_file", download)
        self.labels = _read_row(_LABELS.locate(label_file, "label_file", download), "labels")
        self.indexes = _read_row(_SPLITS.locate(setid_file, "setid_file", download), split)
        self.data_path = images if os.path.isdir(images) else os.path.splitext(images)[0]
        if not os.path.isdir(os.path.join(self.data_path, "jpg")):
            extract(images, self.data_path)

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        number = int(self.indexes[idx])
        image = image_load(os.path.join(self.data_path, "jpg", f"image_{number:05}.jpg"), "pil")
        return self._prepare(image), np.array([self.labels[number - 1]], np.int64)

    def __len__(self) -> int:
        return len(self.indexes)
