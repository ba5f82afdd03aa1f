"""Views that are described by their strides in memory. Strides count elements, and offsets bytes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from sampan import _C
from sampan._decorators import keywords
from sampan._errors import explained
from sampan._typing import Tensor
from sampan.framework import dtypes

__all__ = ["as_strided", "resize_", "set_", "unfold"]


@keywords(x="input", axis="dimension")
def unfold(x: Tensor, axis: int, size: int, step: int, name: str | None = None) -> Tensor:
    """A view of the windows of `size` elements, `step` apart along an axis. A new last axis runs through each."""
    return _C.windows(x, axis, size, step)


def _reach(shape: Sequence[int], stride: Sequence[int]) -> tuple[int, int]:
    """How far before and after its first element a view goes."""
    spans = [(size - 1) * step for size, step in zip(shape, stride)]
    return sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)


def _root(x: Tensor) -> Tensor:
    """The tensor that x is a view of, or x."""
    root = _C.view_root(x)
    if root.dtype is x.dtype:
        return root
    return _C.as_real(root) if root.dtype in dtypes.COMPLEX else x


def _memory(x: Tensor, lowest: int, highest: int) -> Tensor:
    """A vector on x's memory: x's own elements if they cover that range, so that x gets the gradient."""
    start = _C.storage_offset(x)
    if not (x.is_contiguous() and start <= lowest and highest < start + x.shape.numel()):
        root = _root(x)
        strides = _C.strides(root)
        x = _C.transpose(root, sorted(range(root.ndim), key=lambda axis: -strides[axis]))
    if not x.is_contiguous():
        raise ValueError("the tensor was detached from a view with gaps; make it contiguous first")
    return _C.flatten(x, 0, -1)


def _in_elements(x: Tensor, offset: int) -> int:
    first, rest = divmod(offset, dtypes.item_size(x.dtype))
    if rest:
        raise ValueError(f"the offset counts bytes, and {offset} is no whole number of {dtypes.dtype_name(x.dtype)}")
    return first


@keywords(x="input", shape="size")
def as_strided(
    x: Tensor, shape: Sequence[int], stride: Sequence[int], offset: int = 0, name: str | None = None
) -> Tensor:
    """A view of the memory that x lies in, starting `offset` bytes from that memory's start."""
    first = _in_elements(x, offset)
    if not _C.has_data(x):
        return _C.lattice(_C.flatten(_root(x), 0, -1), 0, shape, stride, first)
    memory = _memory(x, *(first + distance for distance in _reach(shape, stride)))
    return _C.lattice(memory, 0, shape, stride, first - _C.storage_offset(memory))


def _refuse_leaf(x: Tensor) -> None:
    if x.is_leaf and not x.stop_gradient:
        raise ValueError("a leaf tensor that needs a gradient cannot be changed in place")


def _at_least(vector: Tensor, length: int) -> Tensor:
    return vector if length <= vector.shape[0] else _C.pad(vector, [0], [length - vector.shape[0]], 0)


@keywords(shape="size")
def set_(
    x: Tensor,
    source: Tensor | None = None,
    shape: Sequence[int] | None = None,
    stride: Sequence[int] | None = None,
    offset: int = 0,
    name: str | None = None,
) -> Tensor:
    """Make x stand for `source`, or for what `as_strided` makes of it. With no source, x becomes empty.

    If the source's memory is too short, x gets a copy that is filled out with zeros.
    """
    _refuse_leaf(x)
    source = _C.full([0], 0, x.dtype) if source is None else source
    if shape is None and stride is None and offset == 0:
        _C.rebind(x, _C.detach(source))
        return x
    if stride is None:
        stride = source.strides if shape is None else [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    shape = source.shape if shape is None else shape
    first = _in_elements(source, offset)
    lowest, highest = (first + distance for distance in _reach(shape, stride))
    memory = _C.detach(_memory(source, lowest, highest))
    start = _C.storage_offset(memory)
    _C.rebind(x, _C.detach(_C.lattice(_at_least(memory, highest + 1 - start), 0, shape, stride, first - start)))
    return x


@explained
def resize_(x: Tensor, shape: Sequence[int], fill_zero: bool = False, name: str | None = None) -> Tensor:
    """Give x any shape, keeping its first elements. New elements are always zeros."""
    _refuse_leaf(x)
    if any(size < 0 for size in shape):
        raise ValueError(f"resize_: the shape {list(shape)} has a negative size")
    count = math.prod(shape)
    _C.rebind(x, _C.reshape(_at_least(_C.flatten(x, 0, -1), count)[:count], shape))
    return x
