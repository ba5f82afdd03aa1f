"""Attention between chosen pairs of positions."""

from __future__ import annotations

import numpy as np

from sampan import _C
from sampan._typing import Tensor
from sampan.sparse.matrix import masked_matmul, matmul
from sampan.sparse.nn.functional.activation import softmax
from sampan.sparse.pattern import Pattern, as_index
from sampan.sparse.tensor import SparseTensor, dense_argument, sparse_argument

__all__ = ["attention"]


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_mask: Tensor,
    key_padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Scaled dot-product attention on [batch, heads, length, width], only where `sparse_mask` has entries.

    That mask is [batch * heads, length, length]. Zeros in `key_padding_mask`, [batch, length], and in `attn_mask`,
    [length, length], rule out more pairs. A query that is left with no key gives zeros.
    """
    shapes = [list(dense_argument("attention", x, "query, key and value").shape) for x in (query, key, value)]
    mask = sparse_argument("attention", sparse_mask, "sparse_mask")
    fits = all(len(shape) == 4 and shape[:2] == shapes[0][:2] for shape in shapes)
    if not fits or list(mask.shape) != [shapes[0][0] * shapes[0][1], shapes[0][2], shapes[1][2]]:
        raise ValueError(f"sparse.attention: query, key and value are {shapes}, and sparse_mask is {list(mask.shape)}")
    batch, heads, length, width = shapes[0]
    mask = mask._split_at(3)
    matrix, row, column = coords = mask._pattern.coords
    allowed = np.ones(mask.nnz(), bool)
    for label, extra, size, first in (
        ("key_padding_mask", key_padding_mask, batch, matrix // max(heads, 1)),
        ("attn_mask", attn_mask, length, row),
    ):
        if extra is not None:
            if list(extra.shape) != [size, shapes[1][2]]:
                raise ValueError(f"sparse.attention: {label} is {list(extra.shape)}; expected {[size, shapes[1][2]]}")
            allowed &= (extra != 0).numpy()[first, column]
    if not allowed.all():
        kept = np.flatnonzero(allowed)
        mask = SparseTensor(
            Pattern(coords.take(kept, 1), mask.shape), _C.index_select(mask.values(), as_index(kept), 0)
        )
    query, key, value = (_C.flatten(x, 0, 1) for x in (query, key, value))
    weights = softmax(masked_matmul(query * max(width, 1) ** -0.5, key.mT, mask))
    return _C.reshape(matmul(weights, value), [batch, heads, length, value.shape[-1]])
