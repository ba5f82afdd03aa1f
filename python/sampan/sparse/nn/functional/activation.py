"""Activations of the entries."""

from __future__ import annotations

import math

from sampan import _C
from sampan._typing import Tensor
from sampan.sparse.pattern import as_index
from sampan.sparse.tensor import SparseTensor, sparse_argument
from sampan.sparse.unary import mapped
from sampan.tensor.attribute import checked_axis

__all__ = ["leaky_relu", "relu", "relu6", "softmax"]


def relu(x: Tensor, name: str | None = None) -> SparseTensor:
    """max(x, 0) of each entry."""
    return mapped("relu", x, _C.relu)


def relu6(x: Tensor, name: str | None = None) -> SparseTensor:
    """Each entry clipped to [0, 6]."""
    return mapped("relu6", x, _C.relu6)


def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> SparseTensor:
    """Each entry, times `negative_slope` if it is negative."""
    return mapped("leaky_relu", x, lambda values: _C.leaky_relu(values, negative_slope))


def softmax(x: Tensor, axis: int = -1, name: str | None = None) -> SparseTensor:
    """The softmax of the entries along an axis: a position without one counts as -inf."""
    x = sparse_argument("softmax", x)._distinct()
    axis, split, values = checked_axis("sparse.softmax", axis, x.ndim), x.sparse_dim(), _C.to_inexact(x.values())
    if axis >= split:
        return x._with(_C.softmax(values, axis - split + 1))
    lanes = x._pattern.along(other for other in range(split) if other != axis)
    if values.ndim == 1 and (found := lanes.slots()):
        slots, count, width = found
        table = _C.full([count * width], -math.inf, values.dtype).scatter(slots, values)
        return x._with(_C.index_select(_C.softmax(table.reshape([count, width]), -1).flatten(), slots, 0))
    lanes, places = lanes.merged()
    entries, lane = _C.iota(x.nnz(), "int64"), as_index(places)
    rows = _C.reshape(values, [x.nnz(), math.prod(values.shape[1:])])
    powers = _C.exp(rows - _C.index_select(_C.edge_extreme(_C.detach(rows), entries, lane, len(lanes), True), lane, 0))
    totals = _C.edge_sum(powers, entries, lane, None, len(lanes))
    return x._with(_C.reshape(powers / _C.index_select(totals, lane, 0), values.shape))
