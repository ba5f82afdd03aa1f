"""Translation pairs from the WMT 2014 and 2016 shared tasks."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from sampan.dataset.common import Published, choose, named_members, parsing
from sampan.io import Dataset
from sampan.text.datasets._vocabulary import END, START, UNKNOWN, id_arrays, numbered
from sampan.utils.archive import PathLike

_WMT14 = Published("wmt14", "http://paddlemodels.bj.bcebos.com/wmt/wmt14.tgz", "0791583d57d5beb693b9414c5b36798c")
_WMT16 = Published("wmt16", "http://paddlemodels.bj.bcebos.com/wmt/wmt16.tar.gz", "0c38be43600334966403524a40dcd81e")

_MARKS = (START, END, UNKNOWN)
_LONGEST_IN_WMT14 = 80


def _inverted(ids: dict[str, int]) -> dict[int, str]:
    return {number: word for word, number in ids.items()}


class _Translations(Dataset):
    data_file: str
    src_dict: dict[str, int]
    trg_dict: dict[str, int]

    def _pairs(self, name: str, data: bytes) -> list[list[list[str]]]:
        """Lines that lack a side are skipped, as in Paddle."""
        with parsing(data, f"{self.data_file}:{name}", "two sentences") as lines:
            pairs = [[side.split() for side in line.split("\t")] for line in lines if line.count("\t") == 1]
        if not pairs:
            raise ValueError(f"{self.data_file}:{name} has no line of two sentences with a tab between")
        return pairs

    def _encode(self, pairs: Iterable[list[list[str]]]) -> None:
        self.src_ids, self.trg_ids, self.trg_ids_next = [], [], []
        for pair in pairs:
            source, target = (
                [ids.get(word, _MARKS.index(UNKNOWN)) for word in (START, *words, END)]
                for ids, words in zip((self.src_dict, self.trg_dict), pair)
            )
            self.src_ids.append(source)
            self.trg_ids.append(target[:-1])
            self.trg_ids_next.append(target[1:])

    def __getitem__(self, idx: int) -> tuple[np.ndarray, ...]:
        return id_arrays(self.src_ids[idx], self.trg_ids[idx], self.trg_ids_next[idx])

    def __len__(self) -> int:
        return len(self.src_ids)


class WMT14(_Translations):
    """The ids of a sentence, of its translation after a start mark, and of that before an end mark."""

    def __init__(
        self, data_file: PathLike | None = None, mode: str = "train", dict_size: int = -1, download: bool = True
    ) -> None:
        self.mode, self.dict_size = choose(self, "mode", mode, ("train", "test", "gen")), dict_size
        if dict_size < 1:
            raise ValueError(f"WMT14: dict_size is {dict_size}; it must be positive")
        self.data_file = _WMT14.locate(data_file, "data_file", download)
        names = ("src.dict", "trg.dict", f"{self.mode}/{self.mode}")
        sources, targets, text = named_members(self.data_file, *names)
        self.src_dict, self.trg_dict = self._words(names[0], sources), self._words(names[1], targets)
        self._encode(
            pair for pair in self._pairs(names[2], text) if max(len(pair[0]) + 2, len(pair[1])) <= _LONGEST_IN_WMT14
        )

    def _words(self, name: str, data: bytes) -> dict[str, int]:
        with parsing(data, f"{self.data_file}:{name}", "a word") as lines:
            return numbered(itertools.islice(lines, self.dict_size))

    def get_dict(self, reverse: bool = False) -> tuple[dict[Any, Any], dict[Any, Any]]:
        """The ids of the source's and the target's words, or with `reverse` the words of the ids."""
        return (_inverted(self.src_dict), _inverted(self.trg_dict)) if reverse else (self.src_dict, self.trg_dict)


class WMT16(_Translations):
    """Samples as in `WMT14`, from `lang` ("en" or "de") to the other. The training set's commonest words have ids."""

    def __init__(
        self,
        data_file: PathLike | None = None,
        mode: str = "train",
        src_dict_size: int = -1,
        trg_dict_size: int = -1,
        lang: str = "en",
        download: bool = True,
    ) -> None:
        self.mode, self.lang = (
            choose(self, "mode", mode, ("train", "test", "val")),
            choose(self, "lang", lang, ("en", "de")),
        )
        if min(src_dict_size, trg_dict_size) < len(_MARKS):
            raise ValueError(
                f"WMT16: src_dict_size and trg_dict_size are {src_dict_size} and {trg_dict_size}; the least is 3"
            )
        self.data_file = _WMT16.locate(data_file, "data_file", download)
        names, order = ("wmt16/train", f"wmt16/{self.mode}"), 1 if self.lang == "en" else -1
        train, chosen = map(self._pairs, names, named_members(self.data_file, *names))
        counts = [
            collections.Counter(word for pair in train for word in pair[side] if word not in _MARKS) for side in (0, 1)
        ]
        self.src_dict, self.trg_dict = (
            numbered([*_MARKS, *dict(words.most_common(size - len(_MARKS)))])
            for words, size in zip(counts[::order], (src_dict_size, trg_dict_size))
        )
        self.src_dict_size, self.trg_dict_size = len(self.src_dict), len(self.trg_dict)
        self._encode(pair[::order] for pair in chosen)

    def get_dict(self, lang: str, reverse: bool = False) -> dict[Any, Any]:
        """The ids of a language's words, or with `reverse` the words of the ids."""
        ids = self.src_dict if choose(self, "lang", lang, ("en", "de")) == self.lang else self.trg_dict
        return _inverted(ids) if reverse else ids
