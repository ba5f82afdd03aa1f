"""Drawing neighbours from a graph in which node i has the neighbours `row[colptr[i] : colptr[i + 1]]`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sampan import _C
from sampan._errors import explained
from sampan._typing import Tensor
from sampan.framework import dtypes
from sampan.geometric.reindex import integers, renumbered
from sampan.sparse.pattern import as_index, ranges
from sampan.tensor.conversion import to_tensor

__all__ = ["sample_neighbors", "weighted_sample_neighbors"]

# Floyd's method costs the square of the sample's size, and nothing for the neighbours that it leaves.
_MOST_FOR_FLOYD = 64


def _at(x: Tensor, positions: np.ndarray) -> Tensor:
    return _C.index_select(_C.flatten(x, 0, -1), as_index(positions), 0)


def _uniform(*shape: int) -> np.ndarray:
    return _C.uniform(shape, 0.0, 1.0, dtypes.float64, 0).numpy()


def _floyd(degrees: np.ndarray, size: int) -> np.ndarray:
    """For each degree, a row of `size` distinct integers below it."""
    limits = degrees - size + np.arange(size)[:, None]
    picks = np.minimum((_uniform(size, len(degrees)) * (limits + 1)).astype(np.int64), limits)
    for turn in range(1, size):
        picks[turn] = np.where((picks[:turn] == picks[turn]).any(0), limits[turn], picks[turn])
    return picks.T


def _race(starts: np.ndarray, degrees: np.ndarray, size: int, weight: Tensor | None) -> np.ndarray:
    """For each node, the `size` edges with the shortest exponential waits, whose rates are the weights."""
    edges = ranges(starts, degrees)
    rates = 1.0 if weight is None else _C.cast(_at(weight, edges), dtypes.float64).numpy()
    if not np.all(rates >= 0):
        raise ValueError("edge_weight must not be negative or NaN")
    with np.errstate(divide="ignore", invalid="ignore"):
        turns = np.empty_like(edges)
        turns[(-np.log1p(-_uniform(len(edges))) / rates).argsort()] = np.arange(len(edges))
    order = (np.repeat(np.arange(len(degrees)), degrees) * len(edges) + turns).argsort()
    return edges[order[(np.cumsum(degrees) - degrees)[:, None] + np.arange(size)]]


def _drawn_edges(
    row: Tensor, colptr: Tensor, nodes: np.ndarray, size: int, weight: Tensor | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The positions in `row` of the edges that are drawn, and how many each node has."""
    for node in (nodes.min(), nodes.max()) if nodes.size else ():
        if not 0 <= node < colptr.size - 1:
            raise IndexError(f"node {node} is out of range for a graph of {colptr.size - 1} nodes")
    starts, ends = integers("colptr", _at(colptr, nodes)), integers("colptr", _at(colptr, nodes + 1))
    if ((starts < 0) | (ends < starts) | (ends > row.size)).any():
        raise ValueError(f"colptr must rise from 0 to at most the {row.size} elements of row")
    degrees = ends - starts
    counts = degrees if size < 0 else np.minimum(degrees, size)
    edges, crowded = ranges(starts, counts), degrees > counts
    if size > 0 and crowded.any():
        if weight is None and size <= _MOST_FOR_FLOYD:
            picks = starts[crowded, None] + _floyd(degrees[crowded], size)
        else:
            picks = _race(starts[crowded], degrees[crowded], size, weight)
        edges[np.repeat(crowded, counts)] = picks.ravel()
    return edges, counts


def _edge_ids(row: Tensor, edges: np.ndarray, eids: Tensor | None, wanted: bool) -> tuple[Tensor, ...]:
    if not wanted:
        return ()
    if eids is None or eids.size != row.size:
        raise ValueError(f"return_eids needs an id for each of the {row.size} edges")
    return (_at(eids, edges),)


@explained
def sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    sample_size: int = -1,
    eids: Tensor | None = None,
    return_eids: bool = False,
    perm_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Up to `sample_size` neighbours of each node, without replacement, or with -1 all; their counts; and edge ids.

    `perm_buffer` is working memory for a GPU, and is not needed.
    """
    edges, counts = _drawn_edges(row, colptr, integers("input_nodes", input_nodes), sample_size)
    return _at(row, edges), to_tensor(counts, dtypes.int32), *_edge_ids(row, edges, eids, return_eids)


@explained
def weighted_sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    edge_weight: Tensor,
    input_nodes: Tensor,
    sample_size: int = -1,
    eids: Tensor | None = None,
    return_eids: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """`sample_neighbors`, in which each draw takes one of the remaining edges in proportion to its weight."""
    if edge_weight.size < row.size:
        raise ValueError(f"edge_weight has {edge_weight.size} elements for {row.size} edges")
    edges, counts = _drawn_edges(row, colptr, integers("input_nodes", input_nodes), sample_size, edge_weight)
    return _at(row, edges), to_tensor(counts, dtypes.int32), *_edge_ids(row, edges, eids, return_eids)


@explained
def graph_khop_sampler(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    sample_sizes: Sequence[int],
    sorted_eids: Tensor | None = None,
    return_eids: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Draws neighbours of the input nodes, then of the nodes that this added, and so on: a hop for each size.

    Gives the edges' sources and destinations as columns of new numbers, the nodes that those stand for, the input
    nodes' new numbers, and with `return_eids` the edges' ids.
    """
    none = np.zeros(0, np.int64)
    nodes, inputs = renumbered(none, integers("input_nodes", input_nodes))
    sources, targets, drawn, done = [none], [none], [none], 0
    for size in sample_sizes:
        edges, counts = _drawn_edges(row, colptr, nodes[done:], size)
        targets.append(np.repeat(np.arange(done, len(nodes)), counts))
        done = len(nodes)
        nodes, places = renumbered(nodes, integers("row", _at(row, edges)))
        sources.append(places)
        drawn.append(edges)
    arrays = np.concatenate(sources)[:, None], np.concatenate(targets)[:, None], nodes, inputs
    ids = _edge_ids(row, np.concatenate(drawn), sorted_eids, return_eids)
    return *(to_tensor(array, row.dtype) for array in arrays), *ids
