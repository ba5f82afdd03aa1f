"""The test set of CoNLL 2005, for labelling semantic roles."""

from __future__ import annotations

import gzip
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sampan.dataset.common import Published, named_members, parsing
from sampan.io import Dataset
from sampan.text.datasets._vocabulary import id_arrays, numbered
from sampan.utils.archive import PathLike, reading

_HOME = "http://paddlemodels.bj.bcebos.com/conll05st"
_ARCHIVE = Published("conll05st", f"{_HOME}/conll05st-tests.tar.gz", "387719152ae52d60422c016e92a742fc")
_WORDS = Published("conll05st", f"{_HOME}%2FwordDict.txt", "ea7fb7d4c75cc6254716f0177a506baa")
_VERBS = Published("conll05st", f"{_HOME}%2FverbDict.txt", "0d2977293bbb6cbefab5b0f97db1e77c")
_LABELS = Published("conll05st", f"{_HOME}%2FtargetDict.txt", "d8c7f03ceb5fc2e5a0fa7503a4353751")
_EMBEDDING = Published("conll05st", f"{_HOME}%2Femb", "bf436eb0faa1f6f9103017f8be57cdb7")


def _entries(path: str) -> dict[str, int]:
    with parsing(Path(path).read_bytes(), path, "a word") as lines:
        return {word: number for number, word in enumerate(lines) if word}


def _paragraphs(data: bytes, name: str) -> list[list[str]]:
    with reading(name):
        data = gzip.decompress(data)
    with parsing(data, name, "a word's columns") as lines:
        return [list(group) for filled, group in itertools.groupby(lines, bool) if filled]


def _tags(brackets: Sequence[str]) -> list[str]:
    """A column such as "(A0*", "*)", "*" as B-A0, I-A0, O."""
    tags, role = [], None
    for bracket in brackets:
        if not (match := re.fullmatch(r"(?:\((.+?))?\*.*?(\))?", bracket)):
            raise ValueError(f"{bracket!r} is not a bracket")
        role = match[1] or role
        tags.append(f"B-{role}" if match[1] else f"I-{role}" if role else "O")
        role = None if match[2] else role
    return tags


class Conll05st(Dataset):
    """For each predicate, nine arrays as long as its sentence: the word ids, each of the five words around the
    predicate repeated, the predicate repeated, a mask of those five, and the labels."""

    def __init__(
        self,
        data_file: PathLike | None = None,
        word_dict_file: PathLike | None = None,
        verb_dict_file: PathLike | None = None,
        target_dict_file: PathLike | None = None,
        emb_file: PathLike | None = None,
        download: bool = True,
    ) -> None:
        self.data_file = _ARCHIVE.locate(data_file, "data_file", download)
        self.word_dict_file = _WORDS.locate(word_dict_file, "word_dict_file", download)
        self.verb_dict_file = _VERBS.locate(verb_dict_file, "verb_dict_file", download)
        self.target_dict_file = _LABELS.locate(target_dict_file, "target_dict_file", download)
        self.emb_file = _EMBEDDING.locate(emb_file, "emb_file", download)
        self.word_dict, self.predicate_dict = _entries(self.word_dict_file), _entries(self.verb_dict_file)
        roles = sorted({label[2:] for label in _entries(self.target_dict_file) if label.startswith(("B-", "I-"))})
        self.label_dict = numbered([*(f"{part}-{role}" for role in roles for part in "BI"), "O"])

        names = ("test.wsj.words.gz", "test.wsj.props.gz")
        files = zip(named_members(self.data_file, *names), names)
        sentences, tables = (_paragraphs(data, f"{self.data_file}:{name}") for data, name in files)
        self.sentences, self.predicates, self.labels = [], [], []
        for number, (words, rows) in enumerate(itertools.zip_longest(sentences, tables, fillvalue=()), 1):
            try:
                if len(words) != len(rows):
                    raise ValueError(f"it has {len(words)} words and {len(rows)} rows of propositions")
                verbs, *columns = zip(*map(str.split, rows), strict=True)
                for verb, column in zip([verb for verb in verbs if verb != "-"], columns):
                    self.sentences.append(words)
                    self.predicates.append(verb)
                    self.labels.append(_tags(column))
            except ValueError as error:
                raise ValueError(f"{self.data_file}: sentence {number} is malformed: {error}") from error

    def __getitem__(self, idx: int) -> tuple[np.ndarray, ...]:
        words, predicate, labels = self.sentences[idx], self.predicates[idx], self.labels[idx]
        if absent := [predicate] * (predicate not in self.predicate_dict) + [
            x for x in labels if x not in self.label_dict
        ]:
            raise ValueError(f"Conll05st: {absent[0]!r} of sample {idx} is in neither the verbs' nor the labels' file")
        ids = [self.word_dict.get(word, 0) for word in ("bos", "bos", *words, "eos", "eos")]
        verb = labels.index("B-V")
        repeated = [[value] * len(words) for value in (*ids[verb : verb + 5], self.predicate_dict[predicate])]
        near = [abs(position - verb) <= 2 for position in range(len(words))]
        return id_arrays(ids[2:-2], *repeated, near, [self.label_dict[label] for label in labels])

    def __len__(self) -> int:
        return len(self.sentences)

    def get_dict(self) -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
        """The ids of words, of predicates and of labels."""
        return self.word_dict, self.predicate_dict, self.label_dict

    def get_embedding(self) -> str:
        """The path of the word embeddings."""
        return self.emb_file
