"""Adding a border to a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan import _C
from sampan._decorators import keywords
from sampan._errors import explained
from sampan._typing import Number, ShapeLike, SizeLike, Tensor

__all__ = ["pad", "zeropad2d"]

# The order of C++'s `Border`.
_BORDERS = ("reflect", "replicate", "circular")
_FORMATS = ("NCL", "NLC", "NCHW", "NHWC", "NCDHW", "NDHWC")


def _padded_axes(rank: int, pairs: int, data_format: str | None, from_left: bool) -> Sequence[int]:
    if pairs == rank and from_left:
        return range(rank)
    last = rank - 1
    if pairs == rank - 2 and data_format is not None:
        if len(data_format) != rank:
            raise ValueError(f"pad: data_format {data_format} does not fit a tensor of {rank} axes")
        last -= data_format.endswith("C")
    return range(last, last - pairs, -1)


@keywords(x="input")
def pad(
    x: Tensor,
    pad: ShapeLike,
    mode: str = "constant",
    value: Number | Tensor = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Tensor:
    """x with a border of `value`, or of its own elements in the modes reflect, replicate and circular.

    `pad` lists pairs of sizes, before and after, and a negative size crops. The pairs start at the last axis, which
    is the last spatial one of `data_format` when there is a pair for each spatial axis. In constant mode, a pair for
    every axis starts at the first if `pad_from_left_axis`.
    """
    if mode != "constant" and mode not in _BORDERS:
        raise ValueError(f"pad: mode must be constant, {', '.join(_BORDERS)}; got {mode!r}")
    if data_format is not None and (data_format := data_format.upper()) not in _FORMATS:
        raise ValueError(f"pad: data_format must be one of {', '.join(_FORMATS)}; got {data_format!r}")
    sizes: Any = _C.to_sizes(pad) if isinstance(pad, Tensor) else pad
    if not hasattr(sizes, "__len__") or len(sizes) % 2 or len(sizes) > 2 * x.ndim:
        raise ValueError(f"pad: expected up to {x.ndim} pairs of sizes for a tensor of {list(x.shape)}, got {sizes}")
    before: list[SizeLike] = [0] * x.ndim
    after: list[SizeLike] = [0] * x.ndim
    axes = _padded_axes(x.ndim, len(sizes) // 2, data_format, pad_from_left_axis and mode == "constant")
    for pair, axis in enumerate(axes):
        before[axis], after[axis] = sizes[2 * pair], sizes[2 * pair + 1]
    if mode == "constant":
        return _C.pad(x, before, after, value)
    return _C.pad_border(x, before, after, _BORDERS.index(mode))


@explained
def zeropad2d(x: Tensor, padding: ShapeLike, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Images with zeros added on the left, right, top and bottom."""
    return pad(x, padding, data_format=data_format)
