"""Data formats. The C++ ops take channels on axis 1, so other layouts pass through views."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sampan._typing import Tensor

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
ANY_FORMAT = ("NC", "NCL", "NLC", "NCW", "NWC", "NCHW", "NHWC", "NCDHW", "NDHWC")


def check_spatial_axes(op: str, x: Tensor, axes: int) -> None:
    if not hasattr(x, "stop_gradient"):
        raise TypeError(f"{op}: x must be a Tensor, not {type(x).__name__}")
    if x.ndim != axes + 2:
        raise ValueError(f"{op}: x is {list(x.shape)}; it must have {axes + 2} axes")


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
