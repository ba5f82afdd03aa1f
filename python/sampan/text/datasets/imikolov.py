"""The Penn Treebank, as Mikolov prepared it for language models."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from sampan.dataset.common import Published, choose, named_members, parsing
from sampan.io import Dataset
from sampan.text.datasets._vocabulary import END, START, UNKNOWN, frequent, id_arrays
from sampan.utils.archive import PathLike

_ARCHIVE = Published(
    "imikolov", "https://dataset.bj.bcebos.com/imikolov%2Fsimple-examples.tgz", "30177ea32e27c525793142b6bf2c8e2d"
)


class Imikolov(Dataset):
    """With "NGRAM", each run of `window_size` word ids. With "SEQ", a sentence's ids and the ids that follow those."""

    def __init__(
        self,
        data_file: PathLike | None = None,
        data_type: str = "NGRAM",
        window_size: int = -1,
        mode: str = "train",
        min_word_freq: int = 50,
        download: bool = True,
    ) -> None:
        self.data_type = choose(self, "data_type", data_type, ("ngram", "seq")).upper()
        self.mode = choose(self, "mode", mode, ("train", "test"))
        if self.data_type == "NGRAM" and window_size < 1:
            raise ValueError(f"Imikolov: window_size is {window_size}; n-grams need a positive one")
        self.window_size, self.min_word_freq = window_size, min_word_freq
        self.data_file = _ARCHIVE.locate(data_file, "data_file", download)
        names = [f"data/ptb.{part}.txt" for part in ("train", "valid", self.mode)]
        train, valid, chosen = map(self._sentences, names, named_members(self.data_file, *names))
        self.word_idx = frequent(collections.Counter(word for words in train + valid for word in words), min_word_freq)
        self.data: list[tuple[Any, ...]] = []
        for words in chosen:
            ids = [self.word_idx.get(word, self.word_idx[UNKNOWN]) for word in words]
            if self.data_type == "NGRAM":
                self.data += [tuple(ids[i : i + window_size]) for i in range(len(ids) - window_size + 1)]
            elif not 0 < window_size < len(ids) - 1:
                self.data.append((ids[:-1], ids[1:]))

    def _sentences(self, name: str, data: bytes) -> list[list[Any]]:
        with parsing(data, f"{self.data_file}:{name}", "a sentence") as lines:
            return [[START, *line.encode().split(), END] for line in lines if line]

    def __getitem__(self, idx: int) -> tuple[np.ndarray, ...]:
        return id_arrays(*self.data[idx])

    def __len__(self) -> int:
        return len(self.data)
