"""Masks with a fixed share of zeros in each run or square of m weights."""

from __future__ import annotations

import enum
import itertools
import math
from typing import Any

import numpy as np

__all__ = ["MaskAlgo", "calculate_density", "create_mask"]

MaskAlgo = enum.Enum("MaskAlgo", "MASK_1D MASK_2D_GREEDY MASK_2D_BEST")

_MOST_CANDIDATES = 100_000


def calculate_density(x: Any) -> float:
    """The share of the elements that are not zero."""
    values = np.asarray(x)
    return int(np.count_nonzero(values)) / max(values.size, 1)


def _drop_smallest(blocks: np.ndarray, n: int) -> np.ndarray:
    return blocks.argsort(axis=-1, kind="stable").argsort(axis=-1) >= n


def _keep_greedily(blocks: np.ndarray, n: int) -> np.ndarray:
    masks, each = np.zeros(blocks.shape, bool), np.arange(len(blocks))
    for places in blocks.reshape(len(blocks), -1).argsort(axis=-1, kind="stable").T[::-1]:
        rows, columns = np.divmod(places, blocks.shape[-1])
        masks[each, rows, columns] = (masks[each, rows].sum(-1) < n) & (masks[each, :, columns].sum(-1) < n)
    return masks


def _keep_best(blocks: np.ndarray, n: int) -> np.ndarray:
    m = blocks.shape[-1]
    if math.comb(m, n) ** m > _MOST_CANDIDATES:
        raise ValueError(f"asp: {n} of {m} has too many patterns for mask_2d_best; use mask_2d_greedy")
    rows = [np.isin(np.arange(m), kept) for kept in itertools.combinations(range(m), n)]
    patterns = np.array(list(itertools.product(rows, repeat=m)))
    patterns = patterns[(patterns.sum(1) == n).all(1)]
    return patterns[np.tensordot(blocks, patterns, ((1, 2), (1, 2))).argmax(1)]


def create_mask(tensor: np.ndarray, func_name: MaskAlgo = MaskAlgo.MASK_1D, n: int = 2, m: int = 4) -> np.ndarray:
    """Zeros the n smallest of each run of m, or keeps n in each row and column of each square of m.

    Runs lie along the last axis, or along the third of four.
    """
    if not 0 < n < m:
        raise ValueError(f"asp: n must lie between 0 and m, but they are {n} and {m}")
    weights = np.abs(tensor.swapaxes(2, 3) if tensor.ndim == 4 else tensor).astype(np.float64)
    matrix = weights.reshape(-1, weights.shape[-1])
    height = 1 if func_name is MaskAlgo.MASK_1D else m
    padded = np.pad(matrix, [(0, -len(matrix) % height), (0, -matrix.shape[1] % m)])
    grid = padded.reshape(len(padded) // height, height, -1, m).swapaxes(1, 2)
    choose = {"MASK_1D": _drop_smallest, "MASK_2D_GREEDY": _keep_greedily, "MASK_2D_BEST": _keep_best}[func_name.name]
    mask = choose(grid.reshape(-1, height, m), n).reshape(grid.shape).swapaxes(1, 2).reshape(padded.shape)
    mask = mask[: len(matrix), : matrix.shape[1]].reshape(weights.shape).astype(tensor.dtype)
    return mask.swapaxes(2, 3) if tensor.ndim == 4 else mask
