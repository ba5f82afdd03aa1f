"""The Boston housing data."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

import sampan
from sampan.dataset.common import Published, choose, parsing
from sampan.io import Dataset
from sampan.utils.archive import PathLike

_TABLE = Published(
    "uci_housing", "http://paddlemodels.bj.bcebos.com/uci_housing/housing.data", "d4accdce7a25600298819f8e28e8d593"
)

feature_names = ["CRIM", "ZN", "INDUS", "CHAS", "NOX", "RM", "AGE", "DIS", "RAD", "TAX", "PTRATIO", "B", "LSTAT"]


def _read_table(path: str, columns: int) -> np.ndarray:
    rows = []
    with parsing(Path(path).read_bytes(), path, f"{columns} numbers with spaces between") as lines:
        for line in filter(None, lines):
            rows.append([float(field) for field in line.split()])
            if (count := sum(map(math.isfinite, rows[-1]))) != columns or len(rows[-1]) != columns:
                raise ValueError(f"{count} are finite")
    return np.array(rows)


class UCIHousing(Dataset):
    """13 features, each less its mean and divided by its range, and a price [1]. The first 80% of rows are "train"."""

    def __init__(self, data_file: PathLike | None = None, mode: str = "train", download: bool = True) -> None:
        self.mode = choose(self, "mode", mode, ("train", "test"))
        self.data_file, self.dtype = _TABLE.locate(data_file, "data_file", download), sampan.get_default_dtype()
        table = _read_table(self.data_file, len(feature_names) + 1)
        features, ranges = table[:, :-1], np.ptp(table[:, :-1], axis=0)
        features[:] = (features - features.mean(0)) / np.where(ranges > 0, ranges, np.inf)
        self.data = np.split(table, [int(len(table) * 0.8)])[self.mode == "test"]

    def __getitem__(self, idx: int) -> tuple[np.ndarray, np.ndarray]:
        return self.data[idx][:-1].astype(self.dtype), self.data[idx][-1:].astype(self.dtype)

    def __len__(self) -> int:
        return len(self.data)
