"""Joining, splitting and repeating."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

from sampan import _C
from sampan._decorators import keywords, loose_sizes
from sampan._errors import explained
from sampan._typing import Axes, ShapeLike, SizeLike, Tensor
from sampan.tensor.attribute import checked_axis
from sampan.tensor.manipulation import broadcast_shape

__all__ = [
    "broadcast_tensors",
    "broadcast_to",
    "cat",
    "chunk",
    "concat",
    "concatenate",
    "expand",
    "expand_as",
    "flip",
    "hstack",
    "reverse",
    "split",
    "stack",
    "tensor_split",
    "tile",
    "unbind",
    "unstack",
    "vstack",
]


@keywords(x="tensors", axis="dim", out=True)
def concat(x: Sequence[Tensor], axis: int | Tensor = 0, name: str | None = None) -> Tensor:
    """The tensors end to end along an axis that they have."""
    return _C.concat(x, axis)


@keywords(x="tensors", axis="dim", out=True)
def stack(x: Sequence[Tensor], axis: int = 0, name: str | None = None) -> Tensor:
    """Tensors of one shape, along a new axis."""
    return _C.stack(x, axis)


def _at_least(x: Tensor, rank: int) -> Tensor:
    return _C.reshape(x, [1] * (rank - x.ndim) + x.shape)


@explained
def hstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The tensors side by side: along axis 1, or end to end if they are vectors."""
    return _C.concat([_at_least(part, 1) for part in x], 1 if len(x) and x[0].ndim > 1 else 0)


@explained
def vstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The tensors one above another. A vector counts as a row."""
    return _C.concat([_at_least(part, 2) for part in x], 0)


def _size_of(op: str, x: Tensor, axis: int | Tensor) -> SizeLike:
    if x.ndim == 0:
        raise ValueError(f"{op}: x has no axes")
    return x.shape[checked_axis(op, axis, x.ndim)]


def _equal_parts(op: str, x: Tensor, count: int, axis: int | Tensor) -> list[Tensor]:
    size = _size_of(op, x, axis)
    if count < 1 or (isinstance(size, int) and size % count):
        raise ValueError(f"{op}: axis {axis} of {list(x.shape)} cannot be cut into {count} equal parts")
    return _C.split(x, [size // count] * (count - 1) + [-1], axis)


@explained
def split(
    x: Tensor, num_or_sections: int | Sequence[SizeLike], axis: int | Tensor = 0, name: str | None = None
) -> list[Tensor]:
    """Copies of that many equal parts of an axis, or of parts of the given sizes, of which one may be -1."""
    if getattr(num_or_sections, "ndim", 0) or isinstance(num_or_sections, Sequence):
        return _C.split(x, num_or_sections, axis)
    return _equal_parts("split", x, int(num_or_sections), axis)


@keywords(x="input", axis="dim")
def chunk(x: Tensor, chunks: int, axis: int | Tensor = 0, name: str | None = None) -> list[Tensor]:
    """Copies of `chunks` equal parts of an axis."""
    return _equal_parts("chunk", x, chunks, axis)


@keywords(x="input", num_or_indices=("sections", "indices", "indices_or_sections"), axis="dim")
def tensor_split(
    x: Tensor, num_or_indices: int | Sequence[int], axis: int | Tensor = 0, name: str | None = None
) -> list[Tensor]:
    """Copies of that many parts of an axis, as equal as can be, or of the parts between the given indices."""
    size = _size_of("tensor_split", x, axis)
    if not isinstance(num_or_indices, int):
        cuts = list(num_or_indices)
    elif num_or_indices < 1:
        raise ValueError(f"tensor_split: the number of parts must be positive, got {num_or_indices}")
    else:
        least, longer = size // num_or_indices, size % num_or_indices
        cuts = [part * least + _C.size_min(part, longer) for part in range(1, num_or_indices)]
    return [_C.clone(_C.slice(x, axis, start, stop, 1)) for start, stop in itertools.pairwise([0, *cuts, size])]


@keywords(axis="dim")
def unbind(input: Tensor, axis: int = 0) -> list[Tensor]:
    """A view for each index of an axis, without that axis."""
    return [_C.select(input, axis, index) for index in range(_size_of("unbind", input, axis))]


@explained
def unstack(x: Tensor, axis: int = 0, num: int | None = None) -> list[Tensor]:
    """A copy for each index of an axis, without that axis. `num` states the size where capture does not know it."""
    size = _size_of("unstack", x, axis)
    if num is not None and isinstance(size, int) and num != size:
        raise ValueError(f"unstack: num is {num}, but axis {axis} of {list(x.shape)} has size {size}")
    parts = _C.split(x, [1] * (size if num is None else num), axis) if num or size else []
    return [_C.squeeze(part, axis) for part in parts]


@loose_sizes(1)
@keywords(x="input", shape="size")
def expand(x: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """A copy of x broadcast to `shape`, in which -1 keeps a size."""
    return _C.expand(x, shape)


@keywords(x="input", y="other")
def expand_as(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """A copy of x broadcast to y's shape."""
    return _C.expand(x, y.shape)


@explained
def broadcast_tensors(input: Sequence[Tensor], name: str | None = None) -> list[Tensor]:
    """Copies of the tensors, all broadcast to one shape."""
    shape = functools.reduce(broadcast_shape, (list(part.shape) for part in input), list[int]())
    return [_C.expand(part, shape) for part in input]


@loose_sizes(1)
@keywords(x="input", repeat_times=("dims", "repeats"))
def tile(x: Tensor, repeat_times: ShapeLike, name: str | None = None) -> Tensor:
    """x repeated whole along each axis. The counts line up with the last axes."""
    return _C.tile(x, repeat_times)


@keywords(x="input", axis="dims")
def flip(x: Tensor, axis: Axes, name: str | None = None) -> Tensor:
    """A copy of x with the given axes in reverse order."""
    return _C.flip(x, axis)


cat = concatenate = concat
broadcast_to = expand
reverse = flip
