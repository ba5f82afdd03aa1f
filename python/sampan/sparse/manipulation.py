"""Moving entries to other positions."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan import _C
from sampan._decorators import keywords
from sampan._typing import Axes, DTypeLike, ShapeLike, Tensor
from sampan.sparse.pattern import Pattern, as_index
from sampan.sparse.tensor import SparseTensor, sparse_argument, summed_rows
from sampan.tensor.attribute import checked_axis

__all__ = ["reshape", "slice", "sum", "transpose"]


def _integers(values: Any) -> list[int]:
    is_one = not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0
    return [operator.index(value) for value in ([values] if is_one else values)]


def _axes(op: str, axes: Any, rank: int) -> list[int]:
    found = [checked_axis(f"sparse.{op}", axis, rank) for axis in _integers(axes)]
    if len(set(found)) < len(found):
        raise ValueError(f"sparse.{op}: {found} names an axis twice")
    return found


def transpose(x: Tensor, perm: Sequence[int], name: str | None = None) -> SparseTensor:
    """The tensor with its axes in the order `perm`. A dense axis that moves before a sparse one becomes sparse."""
    x = sparse_argument("transpose", x)
    order = _axes("transpose", perm, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"sparse.transpose: perm is {order} for a tensor of {x.ndim} axes")
    split = next(count for count in range(x.sparse_dim(), x.ndim + 1) if max(order[:count]) < count)
    source = x._split_at(split)
    values = source.values()
    if order[split:] != sorted(order[split:]):
        values = _C.transpose(values, [0] + [axis - split + 1 for axis in order[split:]])
    return x._moved("sparse.transpose", source._pattern.along(order[:split]), values)


@keywords(x="input")
def reshape(x: Tensor, shape: ShapeLike, name: str | None = None) -> SparseTensor:
    """The elements in row-major order under another shape, in which 0 copies a size and -1 takes what is left."""
    x = sparse_argument("reshape", x)
    given, count = _integers(shape), math.prod(x.shape)
    sizes = [x.shape[axis] if size == 0 and axis < x.ndim else size for axis, size in enumerate(given)]
    if sizes.count(-1) == 1 and (rest := -math.prod(sizes)) > 0:
        sizes[sizes.index(-1)] = count // rest
    if not sizes or min(sizes) < 0 or math.prod(sizes) != count:
        raise ValueError(f"reshape: cannot reshape the sparse {list(x.shape)} to {given}")
    split = len(sizes) - x.dense_dim()
    keeps_entries = split > 0 and sizes[split:] == list(x.shape[x.sparse_dim() :]) and count > 0
    source, sizes = (x, sizes[:split]) if keeps_entries else (x._split_at(x.ndim), sizes)
    source._pattern.check_countable("reshape")
    pattern = Pattern(np.stack(np.unravel_index(source._pattern.keys, sizes)), sizes)
    return x._moved("reshape", pattern, source.values())


def slice(x: Tensor, axes: ShapeLike, starts: ShapeLike, ends: ShapeLike, name: str | None = None) -> SparseTensor:
    """The part from each start up to each end on those axes. The bounds are read as in a Python slice."""
    x = sparse_argument("slice", x)
    chosen, firsts, lasts = _axes("slice", axes, x.ndim), _integers(starts), _integers(ends)
    if not len(chosen) == len(firsts) == len(lasts):
        raise ValueError(f"sparse.slice: got {len(chosen)} axes, {len(firsts)} starts and {len(lasts)} ends")
    coords, sizes, values = x._pattern.coords, list(x._pattern.sizes), x.values()
    inside, corner = np.ones(x.nnz(), bool), np.zeros((len(sizes), 1), np.int64)
    for axis, first, last in zip(chosen, firsts, lasts):
        first, last, _ = builtins.slice(first, last).indices(x.shape[axis])
        if axis >= len(sizes):
            values = _C.slice(values, axis - len(sizes) + 1, first, last, 1)
        else:
            inside &= (coords[axis] >= first) & (coords[axis] < last)
            corner[axis], sizes[axis] = first, max(last - first, 0)
    kept = np.flatnonzero(inside)
    return x._with(_C.index_select(values, as_index(kept), 0), Pattern(coords.take(kept, axis=1) - corner, sizes))


def sum(
    x: Tensor, axis: Axes = None, dtype: DTypeLike | None = None, keepdim: bool = False, name: str | None = None
) -> SparseTensor:
    """The sum over some axes, or all. Axes of size 1 stay if the format needs them: one sparse axis, or two for CSR."""
    x = sparse_argument("sum", x)
    axes = sorted(_axes("sum", [] if axis is None else axis, x.ndim) or range(x.ndim))
    split = x.sparse_dim()
    dense = [axis - split + 1 for axis in axes if axis >= split]
    values = x.values() if dense else _C.unsqueeze(x.values(), [1])
    values = values.sum(dense or 1, dtype, keepdim and bool(dense))
    reduced = [axis for axis in axes if axis < split]
    kept = [axis for axis in range(split) if axis not in reduced]
    ones = reduced if keepdim else reduced[::-1][: max(1 + x.is_sparse_csr() - len(kept), 0)]
    merged, places = x._pattern.along(kept).merged()
    # One total is left to the dense reduction, which rounds less than adding in turn.
    values = values.sum(0, keepdim=True) if len(merged) == 1 else summed_rows(values, as_index(places), len(merged))
    coords, sizes = merged.coords, list(merged.sizes)
    for at, axis in enumerate(sorted(kept + ones)):
        if axis in ones:
            coords = np.insert(coords, at, 0, axis=0)
            sizes.insert(at, 1)
    return x._with(values if dtype is None else _C.cast(values, dtype), Pattern(coords, sizes))
