"""Numbering words."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

START, END, UNKNOWN = "<s>", "<e>", "<unk>"


def numbered(words: Iterable[Any]) -> dict[Any, int]:
    return {word: number for number, word in enumerate(words)}


def frequent(counts: Mapping[Any, int], cutoff: int) -> dict[Any, int]:
    """Numbers the words seen more than `cutoff` times, commonest first, and then the unknown word.

    Words are bytes and marks are strings, as programs written for Paddle expect."""
    kept = [word for word, count in counts.items() if count > cutoff]
    kept.sort(key=lambda word: (-counts[word], word.encode() if isinstance(word, str) else word))
    return numbered([*kept, UNKNOWN])


def id_arrays(*sequences: Any) -> tuple[np.ndarray, ...]:
    return tuple(np.array(sequence, np.int64) for sequence in sequences)
