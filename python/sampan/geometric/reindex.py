"""Numbering the nodes of a sampled subgraph from 0."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sampan import _C
from sampan._errors import explained
from sampan._typing import Tensor
from sampan.framework import dtypes
from sampan.tensor.conversion import to_tensor

__all__ = ["reindex_graph", "reindex_heter_graph"]


def integers(name: str, x: Tensor) -> np.ndarray:
    if x.dtype in dtypes.INEXACT or x.dtype is dtypes.bool_:
        raise TypeError(f"{name} must hold integers, not {dtypes.dtype_name(x.dtype)}")
    return x.numpy().astype(np.int64, copy=False).ravel()


def renumbered(known: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The known nodes and then the new ones as they first appear, and the place of each of the others in that list."""
    nodes = np.concatenate([known, others])
    distinct, groups = np.unique(nodes, return_inverse=True)
    firsts = np.full(len(distinct), len(nodes))
    np.minimum.at(firsts, groups, np.arange(len(nodes)))
    listed = np.arange(len(nodes)) < len(known)
    listed[firsts] = True
    return nodes[listed], (np.cumsum(listed) - 1)[firsts][groups[len(known) :]]


@explained
def reindex_graph(
    x: Tensor,
    neighbors: Tensor,
    count: Tensor,
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The sources and destinations of the edges from `neighbors` to x, `count` to each, and the nodes that they number.

    The nodes are x and then its new neighbours. The buffers are working memory for a GPU, and are not needed.
    """
    centres, others, counts = integers("x", x), integers("neighbors", neighbors), integers("count", count)
    kinds = len(counts) // max(len(centres), 1)
    if len(counts) != kinds * len(centres) or (counts < 0).any() or counts.sum() != len(others):
        raise ValueError(f"count must share out the {len(others)} neighbors among the {len(centres)} nodes of x")
    nodes, sources = renumbered(centres, others)
    targets = np.repeat(np.tile(np.arange(len(centres)), kinds), counts)
    return to_tensor(sources, x.dtype), to_tensor(targets, x.dtype), to_tensor(nodes, x.dtype)


@explained
def reindex_heter_graph(
    x: Tensor,
    neighbors: Sequence[Tensor],
    count: Sequence[Tensor],
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`reindex_graph` with neighbours and counts for each kind of edge. The kinds share one numbering."""
    return reindex_graph(x, _C.concat(neighbors, 0), _C.concat(count, 0))
