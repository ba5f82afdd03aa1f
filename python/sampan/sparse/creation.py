"""Sparse tensors from their parts."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan import _C
from sampan._typing import DTypeLike, PlaceLike, Tensor, TensorLike
from sampan.framework import dtypes
from sampan.sparse.pattern import Pattern, integer_array
from sampan.sparse.tensor import SparseTensor
from sampan.tensor.conversion import placed, to_tensor

__all__ = ["sparse_coo_tensor", "sparse_csr_tensor"]


def _entries(op: str, values: Any, count: int, dtype: DTypeLike | None, place: Any, stop_gradient: bool) -> Tensor:
    if not isinstance(values, Tensor):
        values = to_tensor(values, dtype)
    elif dtype is not None:
        values = _C.cast(values, dtype)
    if values.ndim == 0 or values.shape[0] != count:
        raise ValueError(f"{op}: values is {list(values.shape)}, and the indices name {count} entries")
    return placed(_C.detach(values) if stop_gradient else values, place, not stop_gradient)


def _index_dtype(indices: Any) -> dtypes.DataType:
    narrow = getattr(indices, "dtype", None) is not None and dtypes.to_dtype(indices.dtype) is dtypes.int32
    return dtypes.int32 if narrow else dtypes.int64


def _sizes(op: str, shape: Any) -> list[int]:
    sizes = [operator.index(size) for size in shape]
    if not all(0 <= size < 2**63 for size in sizes):
        raise ValueError(f"{op}: the shape is {sizes}; sizes must be from 0 to 2^63 - 1")
    return sizes


def _checked_pattern(op: str, coords: np.ndarray, sizes: list[int]) -> Pattern:
    for axis, (row, size) in enumerate(zip(coords, sizes)):
        if row.size and row.view(np.uint64).max() >= size:  # which a negative index exceeds too
            index = row.min() if row.min() < 0 else row.max()
            raise ValueError(f"{op}: index {index} is out of range for axis {axis} of size {size}")
    return Pattern(coords, sizes)


def sparse_coo_tensor(
    indices: TensorLike,
    values: TensorLike,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    place: PlaceLike | None = None,
    stop_gradient: bool = True,
) -> SparseTensor:
    """A tensor with `values[i]` at the coordinates `indices[:, i]`. The shape is by default the least that fits.

    Gradients reach a tensor of values only with `stop_gradient=False`.
    """
    op = "sparse_coo_tensor"
    coords = integer_array(op, "indices", indices, 2)
    entries = _entries(op, values, coords.shape[1], dtype, place, stop_gradient)
    entry, rank = list(entries.shape[1:]), len(coords)
    sizes = (coords.max(1, initial=-1) + 1).tolist() + entry if shape is None else _sizes(op, shape)
    if not 0 < rank <= len(sizes) or sizes[rank:] != entry:
        raise ValueError(f"{op}: the shape {sizes} does not fit {rank} rows of indices and entries of shape {entry}")
    return SparseTensor(_checked_pattern(op, coords, sizes[:rank]), entries, False, _index_dtype(indices))


def sparse_csr_tensor(
    crows: TensorLike,
    cols: TensorLike,
    values: TensorLike,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    place: PlaceLike | None = None,
    stop_gradient: bool = True,
) -> SparseTensor:
    """A matrix whose row r has the entries from `crows[r]` up to `crows[r + 1]`, in the columns `cols`.

    For a batch of matrices, join the three parts of each; every matrix's `crows` starts from 0.
    """
    op = "sparse_csr_tensor"
    starts, columns = integer_array(op, "crows", crows, 1), integer_array(op, "cols", cols, 1)
    entries = _entries(op, values, len(columns), dtype, place, stop_gradient)
    if shape is None:
        batch = 1 + int((starts[1:] < starts[:-1]).sum())
        shape = [batch] * (batch > 1) + [len(starts) // batch - 1, columns.max(initial=-1) + 1]
    sizes = _sizes(op, shape)
    if len(sizes) not in (2, 3) or entries.ndim != 1:
        raise ValueError(f"{op}: the shape is {sizes} and values is {list(entries.shape)}; expected 2 or 3 axes, and 1")
    batch, rows = math.prod(sizes[:-2]), sizes[-2]
    if len(starts) != batch * (rows + 1):
        raise ValueError(f"{op}: crows has {len(starts)} elements, and the shape {sizes} needs {batch * (rows + 1)}")
    starts = starts.reshape(batch, rows + 1)
    counts = np.diff(starts)
    in_range = not starts[:, 0].any() and starts.max(initial=0) <= len(columns) and starts.min(initial=0) >= 0
    if not in_range or (counts < 0).any() or counts.sum() != len(columns):
        raise ValueError(f"{op}: crows must rise from 0 in each matrix, and count {len(columns)} entries in all")
    leading = np.unravel_index(np.repeat(np.arange(counts.size), counts.ravel()), sizes[:-1])
    return SparseTensor(_checked_pattern(op, np.stack([*leading, columns]), sizes), entries, True, _index_dtype(crows))
