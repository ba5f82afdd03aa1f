"""Functions on tensors, as PyTorch has them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import sampan
from sampan import _C, tensor
from sampan._decorators import keywords, store
from sampan._errors import explained
from sampan._typing import Tensor
from sampan.framework.random import Generator
from sampan.tensor.attribute import checked_axis

__all__ = ["equal", "max", "median", "min", "nanmedian", "seed", "slogdet", "sort", "split", "unique"]


class MinMaxRetType(NamedTuple):
    values: Tensor
    indices: Tensor


class MedianRetType(MinMaxRetType):
    __slots__ = ()


class SortRetType(MinMaxRetType):
    __slots__ = ()


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


@explained
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the two have one shape and equal elements."""
    return bool(tensor.equal_all(input, other))


def _extreme(op: str, x: Tensor, dim: int | Tensor | None, keepdim: bool | None, other: Tensor | None) -> Any:
    if isinstance(dim, Tensor) and other is None:
        dim, other = None, dim
    if (dim is None and keepdim is not None) or (dim is not None and other is not None):
        raise TypeError(f"{op}: expected (input), (input, other) or (input, dim, keepdim=False)")
    if dim is None:
        return getattr(_C, op)(x, None, False) if other is None else getattr(_C, f"{op}imum")(x, other)
    indices = getattr(_C, f"arg{op}")(x, dim, True)
    values = _C.take_along_axis(x, indices, dim) if x.ndim else _C.clone(x)
    return MinMaxRetType(*(found if keepdim else _C.squeeze(found, [dim]) for found in (values, indices)))


@keywords(out=True)
def max(
    input: Tensor, dim: int | Tensor | None = None, keepdim: bool | None = None, *, other: Tensor | None = None
) -> Any:
    """The greatest element; or those along `dim`, with their indices; or the `maximum` with another tensor."""
    return _extreme("max", input, dim, keepdim, other)


@keywords(out=True)
def min(
    input: Tensor, dim: int | Tensor | None = None, keepdim: bool | None = None, *, other: Tensor | None = None
) -> Any:
    """The least element; or those along `dim`, with their indices; or the `minimum` with another tensor."""
    return _extreme("min", input, dim, keepdim, other)


@keywords(out=True)
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element, or the lower of two. Along `dim` it also gives the indices."""
    found = tensor.median(input, dim, keepdim, "min")
    return found if dim is None else MedianRetType(*found)


@keywords(out=True)
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """`median`, passing over NaN."""
    found = tensor.nanmedian(input, dim, keepdim, "min")
    return found if dim is None else MedianRetType(found[0], _C.maximum(found[1], 0))


def seed() -> int:
    """Restart the generator from a seed that the operating system chooses, and return it."""
    return Generator().seed()


@explained
def slogdet(x: Tensor, out: Sequence[Tensor] | None = None) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its magnitude."""
    sign, logarithm = sampan.linalg.slogdet(x).unbind()
    return store(out, SlogdetResult(sign, _C.real(logarithm)))


@explained
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False, out: Sequence[Tensor] | None = None
) -> SortRetType:
    """The sorted elements and their indices. The sort is always stable."""
    indices = _C.argsort(input, dim, descending)
    return store(out, SortRetType(_C.take_along_axis(input, indices, dim) if input.ndim else _C.clone(input), indices))


@explained
def split(tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Copies of parts of that size, of which the last may be smaller, or of parts of the given sizes."""
    sizes = split_size_or_sections
    if isinstance(sizes, int):
        if sizes < 1 or tensor.ndim == 0:
            raise ValueError(f"split: {list(tensor.shape)} cannot be cut into parts of size {sizes}")
        whole, rest = divmod(tensor.shape[checked_axis("split", dim, tensor.ndim)], sizes)
        sizes = [sizes] * whole + ([rest] if rest or not whole else [])
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise ValueError(f"split: the sizes {list(sizes)} must not be negative")
    return tuple(_C.split(tensor, sizes, dim))


@explained
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """`sampan.unique`, with its arguments in PyTorch's order."""
    return tensor.unique(input, False, return_inverse, return_counts, dim)
