"""The Large Movie Review Dataset."""

from __future__ import annotations

import codecs
import collections
import string

import numpy as np

from sampan.dataset.common import Published, choose
from sampan.io import Dataset
from sampan.text.datasets._vocabulary import UNKNOWN, frequent, id_arrays
from sampan.utils.archive import PathLike, read_members

_ARCHIVE = Published(
    "imdb", "https://dataset.bj.bcebos.com/imdb%2FaclImdb_v1.tar.gz", "7c2ac02c03563afcf9b574c7e56c153a"
)


def _words(review: bytes) -> list[bytes]:
    return review.removeprefix(codecs.BOM_UTF8).translate(None, string.punctuation.encode()).lower().split()


class Imdb(Dataset):
    """A review's word ids, and a label [1] that is 0 if it is positive. Words seen over `cutoff` times have ids."""

    def __init__(
        self, data_file: PathLike | None = None, mode: str = "train", cutoff: int = 150, download: bool = True
    ) -> None:
        self.mode = choose(self, "mode", mode, ("train", "test"))
        self.data_file = _ARCHIVE.locate(data_file, "data_file", download)
        reviews = read_members(self.data_file, r"(?:train|test)/(?:pos|neg)/[^/]*\.txt")
        self.word_idx = frequent(
            collections.Counter(word for text in reviews.values() for word in _words(text)), cutoff
        )
        unknown = self.word_idx[UNKNOWN]
        self.docs, self.labels = [], []
        for label, folder in enumerate((f"{self.mode}/pos/", f"{self.mode}/neg/")):
            for name in filter(lambda name: name.startswith(folder), reviews):
                self.docs.append([self.word_idx.get(word, unknown) for word in _words(reviews[name])])
                self.labels.append(label)
        if not self.docs:
            raise ValueError(f"{self.data_file} holds no reviews in {self.mode}/pos or {self.mode}/neg")

    def __getitem__(self, idx: int) -> tuple[np.ndarray, ...]:
        return id_arrays(self.docs[idx], [self.labels[idx]])

    def __len__(self) -> int:
        return len(self.docs)
