"""Ordering elements and finding them. NaN counts as the largest value, and equal elements keep their order."""

from __future__ import annotations

from typing import Any, NamedTuple

from sampan import _C
from sampan._decorators import keywords
from sampan._errors import explained
from sampan._typing import DTypeLike, Number, SizeLike, Tensor
from sampan.framework import dtypes

__all__ = [
    "argmax",
    "argmin",
    "argsort",
    "argwhere",
    "bucketize",
    "isin",
    "msort",
    "nonzero",
    "searchsorted",
    "sort",
    "topk",
    "unique",
    "unique_consecutive",
    "where",
    "where_",
]


class TopKRetType(NamedTuple):
    values: Tensor
    indices: Tensor


def as_indices(op: str, indices: Tensor, dtype: DTypeLike) -> Tensor:
    dtype = dtypes.to_dtype(dtype)
    if dtype not in (dtypes.int64, dtypes.int32):
        raise TypeError(f"{op}: dtype must be int32 or int64, not {dtypes.dtype_name(dtype)}")
    return _C.cast(indices, dtype)


def _best_index(op: str, x: Tensor, axis: int | Tensor | None, keepdim: bool, dtype: DTypeLike) -> Tensor:
    find = getattr(_C, op)
    if axis is not None:
        return as_indices(op, find(x, axis, keepdim), dtype)
    index = find(_C.flatten(x, 0, -1), 0, False)
    return as_indices(op, _C.reshape(index, [1] * x.ndim) if keepdim else index, dtype)


@keywords(x="input", axis="dim")
def argmax(
    x: Tensor, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64", name: str | None = None
) -> Tensor:
    """The index of the first largest element along an axis, or in the flattened x."""
    return _best_index("argmax", x, axis, keepdim, dtype)


@keywords(x="input", axis="dim")
def argmin(
    x: Tensor, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64", name: str | None = None
) -> Tensor:
    """The index of the first smallest element, or of the first NaN, along an axis or in the flattened x."""
    return _best_index("argmin", x, axis, keepdim, dtype)


def sort(x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False, name: str | None = None) -> Tensor:
    """x sorted along an axis. The sort is always stable."""
    return _C.sort(x, axis, descending)


@keywords(x="input", axis="dim")
def argsort(
    x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False, name: str | None = None
) -> Tensor:
    """The indices that sort x along an axis. The sort is always stable."""
    return _C.argsort(x, axis, descending)


@keywords(x="input", axis="dim", out=True)
def topk(
    x: Tensor, k: SizeLike, axis: int | None = None, largest: bool = True, sorted: bool = True, name: str | None = None
) -> TopKRetType:
    """The k largest or smallest elements along an axis, by default the last, and their indices. Always sorted."""
    return TopKRetType(*_C.topk(x, k, -1 if axis is None else axis, largest))


@keywords(values="input", out=True)
def searchsorted(
    sorted_sequence: Tensor,
    values: Tensor,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
    *,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go along the sequence's last axis: before its equals, or with `right` after them."""
    if side not in (None, "left", "right") or (side == "left" and right):
        raise ValueError(f"searchsorted: side must be left or right, and agree with right={right}; got {side!r}")
    if sorter is not None:
        sorted_sequence = _C.take_along_axis(sorted_sequence, sorter, -1)
    places = _C.searchsorted(sorted_sequence, values, right or side == "right")
    return _C.cast(places, dtypes.int32) if out_int32 else places


@explained
def unique(
    x: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    sorted: bool = True,
    name: str | None = None,
) -> Any:
    """The distinct elements of x, or its distinct slices along an axis, always sorted.

    If asked, also where each first occurs, which of them each element or slice of x is, and how often each occurs.
    """
    wanted = (return_index, return_inverse, return_counts)
    if axis is None and not any(wanted):
        ordered = _C.sort(_C.flatten(x, 0, -1), 0, False)
        later = ordered[1:]
        return _C.concat([ordered[:1], later[later != ordered[:-1]]], 0)
    values, *details = _C.unique(_C.flatten(x, 0, -1), 0) if axis is None else _C.unique(x, axis)
    extras = [as_indices("unique", detail, dtype) for detail, asked in zip(details, wanted) if asked]
    return (values, *extras) if extras else values


@keywords(x="input", out=True)
def nonzero(x: Tensor, as_tuple: bool = False) -> Any:
    """The coordinates of the elements that are not zero: one row for each, or with `as_tuple` one tensor an axis."""
    found = _C.nonzero(x)
    return tuple(_C.contiguous(found[:, axis]) for axis in range(x.ndim)) if as_tuple else found


@explained
def argwhere(input: Tensor) -> Tensor:
    """The coordinates of the elements that are not zero, one row for each."""
    return _C.nonzero(input)


@keywords(x="input", y="other", out=True)
def where(
    condition: Tensor, x: Tensor | Number | None = None, y: Tensor | Number | None = None, name: str | None = None
) -> Any:
    """x where the condition holds and y elsewhere. With neither, it is `nonzero(condition, as_tuple=True)`."""
    if x is None and y is None:
        return nonzero(condition, as_tuple=True)
    if x is None or y is None:
        raise ValueError("where: give both x and y, or neither")
    return _C.where(condition, x, y)


@explained
def where_(condition: Tensor, x: Tensor | None = None, y: Tensor | None = None, name: str | None = None) -> Tensor:
    """`where`, with the result left in x."""
    if not isinstance(x, Tensor) or y is None:
        raise ValueError("where_: x must be a tensor, and y must be given")
    _C.finish_in_place(x, _C.where(condition, _C.begin_in_place(x, (condition, y)), y))
    return x


@keywords(out=True)
def msort(input: Tensor) -> Tensor:
    """`input` sorted along its first axis."""
    return _C.sort(input, 0, False)


@keywords(x="input", sorted_sequence="boundaries", out=True)
def bucketize(
    x: Tensor, sorted_sequence: Tensor, out_int32: bool = False, right: bool = False, name: str | None = None
) -> Tensor:
    """`searchsorted` of x in a vector."""
    if sorted_sequence.ndim != 1:
        raise ValueError(f"bucketize: the sequence must be a vector, but it is {list(sorted_sequence.shape)}")
    return searchsorted(sorted_sequence, x, out_int32, right)


@keywords(x="elements", test_x="test_elements")
def isin(
    x: Tensor, test_x: Tensor, assume_unique: bool = False, invert: bool = False, name: str | None = None
) -> Tensor:
    """Where an element of x is among those of `test_x`, or with `invert` is not. `assume_unique` is only a hint."""
    members = _C.sort(_C.flatten(test_x, 0, -1), 0, False)
    if (members.shape[0] == 0) is True:
        return _C.full(x.shape, invert, dtypes.bool_)
    nearest = _C.take(members, _C.searchsorted(members[:-1], x, False), 0)
    return nearest != x if invert else nearest == x


@keywords(x="input", axis="dim")
def unique_consecutive(
    x: Tensor,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Any:
    """The first of each run of equal elements of the flattened x, or of equal slices along an axis.

    If asked, also which run each element or slice belongs to, and the lengths of the runs.
    """
    if axis is None or x.ndim == 0:
        x, axis = _C.flatten(x, 0, -1), 0
    slices = _C.move_axis(x, axis, 0)
    count, changes = slices.shape[0], slices[1:] != slices[:-1]
    if x.ndim > 1:
        changes = _C.any(changes, list(range(1, x.ndim)), False)
    starts = _C.pad(changes, [1], [0], True)[:count]
    firsts = _C.flatten(_C.nonzero(starts), 0, -1)
    extras = []
    if return_inverse:
        extras.append(_C.cumsum(starts, 0, False) - 1)
    if return_counts:
        extras.append(_C.concat([firsts, _C.from_sizes([count])], 0)[1:] - firsts)
    values = _C.index_select(x, firsts, axis)
    return (values, *(as_indices("unique_consecutive", extra, dtype) for extra in extras)) if extras else values
