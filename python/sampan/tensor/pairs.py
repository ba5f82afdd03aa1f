"""Functions of every pair, or every choice, of elements: distances, products and combinations."""

from __future__ import annotations

import math
from collections.abc import Sequence

from sampan import _C
from sampan._decorators import binary, keywords
from sampan._errors import explained
from sampan._shapes import may_match
from sampan._typing import Tensor
from sampan.framework import dtypes
from sampan.framework.mode import outside_autocast
from sampan.tensor.creation import meshgrid
from sampan.tensor.rearrange import triu_indices

__all__ = ["cartesian_prod", "cdist", "combinations", "kron", "pdist", "vander"]

_MODES = ("use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")
# More rows than this make the matrix product necessary.
_FEW_ROWS = 25
# The most differences that are held at once.
_BAND = 1 << 20


@outside_autocast
def _distances_by_product(x: Tensor, y: Tensor) -> Tensor:
    # The terms cancel less around a common centre.
    centre = _C.stop_gradient(_C.mean(_C.where(_C.isfinite(y), y, 0), [-2], True))
    x, y = x - centre, y - centre
    # Where their squares would leave the dtype's range, the coordinates are measured in units of the largest.
    largest = _C.maximum(*(_C.vector_norm(_C.stop_gradient(rows), float("inf"), [-2, -1], True) for rows in (x, y)))
    is_extreme = _C.isfinite(largest) & (largest > 0) & ((largest > 1e12) | (largest < 1e-12))
    unit = _C.where(is_extreme, largest, 1)
    x, y = x / unit, y / unit
    lengths = _C.sum(_C.square(x), [-1], True) + _C.unsqueeze(_C.sum(_C.square(y), [-1], False), [-2])
    squares = lengths + _C.matmul(x * -2, y, False, True)
    together = squares <= 0
    return _C.where(together, 0, _C.sqrt(_C.where(together, 1, squares))) * unit


def _distances(x: Tensor, y: Tensor, p: float) -> Tensor:
    if p < 0:
        raise ValueError(f"p must not be negative, got {p}")
    rows, per_row = x.shape[-2], math.prod(x.shape[:-2]) * y.shape[-2] * y.shape[-1]
    bands = [x]
    if isinstance(rows, int) and isinstance(per_row, int) and rows * per_row > _BAND:
        height = max(_BAND // per_row, 1)
        bands = _C.split(x, [min(height, rows - first) for first in range(0, rows, height)], -2)
    parts = [_C.vector_norm(band[..., None, :] - y[..., None, :, :], p, [-1], False) for band in bands]
    return _C.concat(parts, -2) if len(parts) > 1 else parts[0]


@keywords(x="x1", y="x2")
def cdist(x: Tensor, y: Tensor, p: float = 2.0, compute_mode: str = _MODES[0], name: str | None = None) -> Tensor:
    """The p-norm of the difference of each row of x and each row of y.

    For p = 2 a matrix product is quicker, and less exact for close rows. By default it serves more than 25 rows.
    """
    if compute_mode not in _MODES:
        raise ValueError(f"cdist: compute_mode must be one of {', '.join(_MODES)}, got {compute_mode!r}")
    if x.ndim < 2 or y.ndim < 2 or not may_match(x.shape[-1:], y.shape[-1:]):
        raise ValueError(f"cdist: x is {list(x.shape)} and y is {list(y.shape)}; they must hold rows of one length")
    x, y = _C.to_inexact(x), _C.to_inexact(y)
    many = any(not isinstance(rows, int) or rows > _FEW_ROWS for rows in (x.shape[-2], y.shape[-2]))
    wide = {x.dtype, y.dtype} <= {dtypes.float32, dtypes.float64}
    if p == 2 and wide and (compute_mode == _MODES[1] or (compute_mode == _MODES[0] and many)):
        return _distances_by_product(x, y)
    return _distances(x, y, p)


@keywords(x="input")
def pdist(x: Tensor, p: float = 2.0, name: str | None = None) -> Tensor:
    """The p-norm of the difference of each row of a matrix and each later row."""
    if x.ndim != 2:
        raise ValueError(f"pdist: x must be a matrix, but it is {list(x.shape)}")
    first, second = triu_indices(x.shape[0], offset=1).unbind()
    x = _C.to_inexact(x)
    return _C.index_select(_C.flatten(_distances(x, x, p), 0, -1), first * x.shape[0] + second, 0)


@binary
def kron(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The Kronecker product: a block for each element of x, which is y times that element."""
    rank = max(x.ndim, y.ndim)
    outer, inner = ([1] * (rank - operand.ndim) + list(operand.shape) for operand in (x, y))
    blocks = _C.reshape(x, [size for one in outer for size in (one, 1)])
    blocks = blocks * _C.reshape(y, [size for one in inner for size in (1, one)])
    return _C.reshape(blocks, [a * b for a, b in zip(outer, inner)])


@explained
def cartesian_prod(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """A row for each way to take one element from each vector. One vector alone is returned as it is."""
    if not len(x) or any(vector.ndim != 1 for vector in x):
        raise ValueError(f"cartesian_prod: expected vectors, got shapes {[list(vector.shape) for vector in x]}")
    return x[0] if len(x) == 1 else _C.flatten(_C.stack(meshgrid(list(x)), -1), 0, -2)


@keywords(x="input")
def combinations(x: Tensor, r: int = 2, with_replacement: bool = False, name: str | None = None) -> Tensor:
    """A row for each choice of r elements of a vector, in the order of `itertools.combinations`."""
    if x.ndim != 1 or r < 0:
        raise ValueError(f"combinations: x must be a vector and r not negative, got {list(x.shape)} and {r}")
    if r == 0:
        return _C.full([0], 0, x.dtype)
    # Choosing with replacement is choosing among r - 1 more, and then closing the gaps.
    spare = len(x) - 1 if with_replacement else len(x) - r
    chosen = _C.unsqueeze(_C.iota(max(spare + 1, 0), dtypes.int64), [1])
    _C.empty([math.comb(max(spare + r, 0), r), r], dtypes.int64)  # Refuses at once what memory cannot hold.
    for _ in range(r - 1):
        counts = spare + 1 - chosen[:, -1]
        rows = _C.repeat_interleave(chosen, counts, 0)
        ends = _C.repeat_interleave(_C.cumsum(counts, 0, False), counts, 0)
        chosen = _C.concat([rows, (_C.iota(ends.shape[0], dtypes.int64) - ends + spare + 1)[:, None]], 1)
    return _C.take(x, chosen if with_replacement else chosen + _C.iota(r, dtypes.int64), 0)


@keywords(n="N")
def vander(x: Tensor, n: int | None = None, increasing: bool = False, name: str | None = None) -> Tensor:
    """A column for each of the powers 0 to n - 1 of the vector x, the highest first unless `increasing`."""
    if x.ndim != 1 or (n is not None and n < 0):
        raise ValueError(f"vander: x must be a vector and n not negative, got {list(x.shape)} and {n}")
    is_first = _C.iota(x.shape[0] if n is None else n, dtypes.int64) == 0
    powers = _C.cumprod(_C.where(is_first, 1, x[:, None]), 1, False)
    return powers if increasing else _C.flip(powers, [1])
