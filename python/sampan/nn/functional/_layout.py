"""Data formats. The C++ ops take channels on axis 1, so other layouts pass through views."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sampan import _C

if TYPE_CHECKING:
    from sampan._typing import Tensor

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
ANY_FORMAT = ("NC", "NCL", "NLC", "NCW", "NWC", "NCHW", "NHWC", "NCDHW", "NDHWC")


def check_spatial_axes(op: str, x: Tensor, axes: int) -> None:
    if not isinstance(x, _C.Tensor):
        raise TypeError(f"{op}: x must be a Tensor, not {type(x).__name__}")
    if x.ndim != axes + 2:
        raise ValueError(f"{op}: x is {list(x.shape)}; it must have {axes + 2} axes")


def per_axis(op: str, name: str, sizes: Any, axes: int) -> list[Any]:
    """A size for each axis, from one for all or from so many."""
    listed = list(sizes) if isinstance(sizes, Sequence) else [sizes]
    if len(listed) not in (1, axes):
        raise ValueError(f"{op}: {name} is {sizes}; it needs 1 or {axes} sizes")
    return listed * (axes // len(listed))


def to_channels_first(op: str, x: Tensor, data_format: str, allowed: tuple[str, ...] = ANY_FORMAT) -> Tensor:
    if data_format not in allowed:
        raise ValueError(f"{op}: data_format is {data_format!r}; it must be one of {', '.join(allowed)}")
    if data_format[1] == "C" or x.ndim < 3:
        return x
    return x.transpose([0, x.ndim - 1, *range(1, x.ndim - 1)])


def from_channels_first(y: Tensor, data_format: str) -> Tensor:
    if data_format[1] == "C" or y.ndim < 3:
        return y
    return y.transpose([0, *range(2, y.ndim), 1])


def spatial_pairs(op: str, padding: Sequence[Any], data_format: str) -> list[int]:
    """Flatten a (before, after) pair for each axis of the input, leaving out the batch and the channels."""
    if len(padding) != len(data_format) or any(not isinstance(p, (list, tuple)) or len(p) != 2 for p in padding):
        raise ValueError(f"{op}: padding is {padding}; nested padding needs a pair for each axis of {data_format}")
    pairs = dict(zip(data_format, padding))
    if any(pairs.pop("N")) or any(pairs.pop("C")):
        raise ValueError(f"{op}: padding is {padding}; the batch and channel axes of {data_format} cannot be padded")
    return [side for pair in pairs.values() for side in pair]
