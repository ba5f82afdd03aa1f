"""Matrix products. Axes before the last two are a batch."""

from __future__ import annotations

import math

import numpy as np

import sampan
from sampan import _C
from sampan._typing import Tensor
from sampan.sparse.binary import add
from sampan.sparse.manipulation import transpose
from sampan.sparse.pattern import Pattern, as_index, ranges
from sampan.sparse.tensor import SparseTensor, dense_argument, sparse_argument, summed_rows

__all__ = ["addmm", "masked_matmul", "matmul", "mv", "pca_lowrank"]


def _as_rows(x: Tensor) -> Tensor:
    return _C.flatten(x, 0, -2)


def _swapped(x: SparseTensor) -> SparseTensor:
    """The transpose as COO, which needs no sorting."""
    return transpose(x._split_at(x.ndim), [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def _check_product(op: str, x: Tensor, y: Tensor, shares_matrix: bool) -> None:
    fits = min(x.ndim, y.ndim) >= 2 and x.shape[-1] == y.shape[-2]
    if not fits or not (x.shape[:-2] == y.shape[:-2] or (shares_matrix and min(x.ndim, y.ndim) == 2)):
        raise ValueError(
            f"sparse.{op}: x is {list(x.shape)} and y is {list(y.shape)}; expected [..., m, k] and [..., k, n]"
        )


def _times_dense(x: SparseTensor, y: Tensor) -> Tensor:
    if y.ndim > x.ndim:
        columns = _C.move_axis(y, -2, 0)
        product = _times_dense(x, _C.flatten(columns, 1, -1))
        return _C.move_axis(_C.reshape(product, [x.shape[0], *columns.shape[1:]]), 0, -2)
    x, rows = x._split_at(x.ndim), range(x.ndim - 1)
    sources = x._pattern.offsets([*range(y.ndim - 2), x.ndim - 1])
    product = _C.edge_sum(_as_rows(y), sources, x._pattern.offsets(rows), x.values(), math.prod(x.shape[:-1]))
    return _C.reshape(product, [*x.shape[:-1], y.shape[-1]])


def _times_sparse(x: SparseTensor, y: SparseTensor) -> SparseTensor:
    """Pairs each entry of x with those of y in the row that its column names."""
    left, right = x._split_at(x.ndim), y._split_at(y.ndim).coalesce()
    rows, columns = right._pattern.along(range(y.ndim - 1)), left._pattern.along([*range(y.ndim - 2), x.ndim - 1])
    rows.check_countable("sparse.matmul")
    starts = rows.keys.searchsorted(columns.keys)
    counts = rows.keys.searchsorted(columns.keys, "right") - starts
    mine, theirs = np.repeat(np.arange(left.nnz()), counts), ranges(starts, counts)
    coords = np.concatenate([left._pattern.coords[:-1].take(mine, 1), right._pattern.coords[-1:].take(theirs, 1)])
    pattern, places = Pattern(coords, [*x.shape[:-1], y.shape[-1]]).merged()
    products = _C.index_select(left.values(), as_index(mine), 0) * _C.index_select(right.values(), as_index(theirs), 0)
    return x._with(summed_rows(products, as_index(places), len(pattern)), pattern)


def matmul(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """x @ y: dense if one of them is, or else in the format of x. With a dense one, a matrix may meet a batch."""
    if isinstance(y, SparseTensor):
        if isinstance(x, SparseTensor):
            _check_product("matmul", x, y, False)
            return _times_sparse(x, y)
        _check_product("matmul", dense_argument("matmul", x, "x"), y, True)
        return _times_dense(_swapped(y), x.mT).mT
    x = sparse_argument("matmul", x)
    if dense_argument("matmul", y, "y").ndim == 1:
        return mv(x, y)
    _check_product("matmul", x, y, True)
    return _times_dense(x, y)


def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """A sparse matrix times a dense vector."""
    x, vec = sparse_argument("mv", x), dense_argument("mv", vec, "vec")
    if x.ndim < 2 or vec.shape != x.shape[-1:]:
        raise ValueError(f"sparse.mv: x is {list(x.shape)} and vec is {list(vec.shape)}; expected [m, k] and [k]")
    return _C.squeeze(_times_dense(x, _C.unsqueeze(vec, [1])), [-1])


def masked_matmul(x: Tensor, y: Tensor, mask: Tensor, name: str | None = None) -> SparseTensor:
    """x @ y of dense tensors, computed only where the sparse `mask` has entries."""
    op = "masked_matmul"
    _check_product(op, dense_argument(op, x, "x"), dense_argument(op, y, "y"), False)
    mask, shape = sparse_argument(op, mask, "mask"), [*x.shape[:-1], y.shape[-1]]
    if list(mask.shape) != shape:
        raise ValueError(f"sparse.{op}: the mask is {list(mask.shape)} and the product is {shape}")
    pattern = mask._split_at(x.ndim)._distinct()._pattern
    rows, columns = pattern.offsets(range(x.ndim - 1)), pattern.offsets([*range(x.ndim - 2), x.ndim - 1])
    return mask._with(_C.edge_dot(_as_rows(x), rows, columns, _as_rows(y.mT)), pattern)


def addmm(
    input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0, name: str | None = None
) -> Tensor:
    """beta * input + alpha * (x @ y), which is sparse if all three are."""
    product = matmul(x, y) * alpha
    both_sparse = isinstance(input, SparseTensor) and isinstance(product, SparseTensor)
    return add(input * beta, product) if both_sparse else input * beta + product


def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V of rank q such that x, less its column means if `center`, is near U diag(S) V^H. It is randomised."""
    x = sparse_argument("pca_lowrank", x)
    if x.ndim < 2:
        raise ValueError(f"sparse.pca_lowrank: x is {list(x.shape)}; it must have 2 axes or more")
    m, n = x.shape[-2:]
    q = min(6, m, n) if q is None else q
    if not 0 <= q <= min(m, n) or niter < 0:
        raise ValueError(f"sparse.pca_lowrank: q is {q} and niter is {niter}; expected 0 to {min(m, n)}, and 0 or more")
    x = x._with(_C.to_inexact(x.values()))
    adjoint = _swapped(x._with(_C.conj(x.values())))

    # Centring the columns of x is a projection on its left, so it applies to the thin factors.
    def centred(columns: Tensor) -> Tensor:
        return columns - columns.mean(-2, keepdim=True) if center else columns

    def basis(columns: Tensor) -> Tensor:
        return sampan.linalg.qr(columns)[0]

    left = basis(centred(x @ sampan.randn([n, q], x.dtype)))
    for _ in range(niter):
        left = basis(centred(x @ basis(adjoint @ centred(left))))
    right, singular, rotation = sampan.linalg.svd(adjoint @ centred(left))
    return left @ _C.conj(rotation.mT), singular, right
