"""Max and average pooling over one, two and three spatial axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from sampan import _C
from sampan._decorators import keywords
from sampan._errors import explained
from sampan.nn.functional._layout import (
    FORMATS,
    check_spatial_axes,
    from_channels_first,
    spatial_pairs,
    to_channels_first,
)

if TYPE_CHECKING:
    from sampan._typing import Tensor

    PerAxis = int | Sequence[int]
    Padding = str | int | Sequence[int] | Sequence[Sequence[int]]
    OutputSize: TypeAlias = int | Tensor | Sequence[int | Tensor | None]

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]


def _prepared(op: str, x: Tensor, axes: int, data_format: str) -> Tensor:
    check_spatial_axes(op, x, axes)
    return to_channels_first(op, x, data_format, FORMATS[axes])


def _padding(op: str, padding: Any, ceil_mode: bool, data_format: str) -> tuple[Any, Any, bool]:
    """The padding before and after each axis, and whether it is "SAME" instead."""
    if isinstance(padding, str):
        if padding.upper() not in ("SAME", "VALID"):
            raise ValueError(f"{op}: padding is {padding!r}; as a word it must be 'SAME' or 'VALID'")
        if padding.upper() == "VALID" and ceil_mode:
            raise ValueError(f"{op}: padding 'VALID' cannot go with ceil_mode=True")
        return 0, 0, padding.upper() == "SAME"
    if not isinstance(padding, (list, tuple)):
        return padding, padding, False
    if any(isinstance(item, (list, tuple)) for item in padding):
        padding = spatial_pairs(op, padding, data_format)
    if len(padding) == 2 * (len(data_format) - 2):
        return padding[::2], padding[1::2], False
    return padding, padding, False


def _max_pool(
    axes: int,
    x: Tensor,
    kernel: PerAxis,
    stride: PerAxis | None,
    padding: Padding,
    return_mask: bool,
    ceil_mode: bool,
    data_format: str,
) -> Any:
    op = f"max_pool{axes}d"
    x = _prepared(op, x, axes, data_format)
    sides = _padding(op, padding, ceil_mode, data_format)
    y, mask = _C.max_pool(x, kernel, () if stride is None else stride, *sides, ceil_mode)
    y = from_channels_first(y, data_format)
    return (y, from_channels_first(mask, data_format)) if return_mask else y


def _avg_pool(
    axes: int,
    x: Tensor,
    kernel: PerAxis,
    stride: PerAxis | None,
    padding: Padding,
    ceil_mode: bool,
    exclusive: bool,
    divisor: float | None,
    data_format: str,
) -> Tensor:
    op = f"avg_pool{axes}d"
    x = _prepared(op, x, axes, data_format)
    sides = _padding(op, padding, ceil_mode, data_format)
    y: Tensor = _C.avg_pool(x, kernel, () if stride is None else stride, *sides, ceil_mode, exclusive)
    if divisor is not None:
        if divisor <= 0:
            raise ValueError(f"{op}: divisor_override is {divisor}; it must be positive")
        sizes = kernel if isinstance(kernel, Sequence) else [kernel]
        y = y * (math.prod(sizes) ** (axes // len(sizes)) / divisor)
    return from_channels_first(y, data_format)


def _output_size(x: Tensor, size: OutputSize) -> Any:
    if isinstance(size, (list, tuple)) and len(size) == x.ndim - 2:
        return [x.shape[axis] if wanted is None else wanted for axis, wanted in enumerate(size, 2)]
    return size


def _adaptive_max_pool(axes: int, x: Tensor, size: OutputSize, return_mask: bool) -> Any:
    check_spatial_axes(f"adaptive_max_pool{axes}d", x, axes)
    y, mask = _C.adaptive_max_pool(x, _output_size(x, size))
    return (y, mask) if return_mask else y


def _adaptive_avg_pool(axes: int, x: Tensor, size: OutputSize, data_format: str) -> Tensor:
    x = _prepared(f"adaptive_avg_pool{axes}d", x, axes, data_format)
    return from_channels_first(_C.adaptive_avg_pool(x, _output_size(x, size)), data_format)


@explained
def max_pool1d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Any:
    """The largest value of each window of sequences. See `max_pool2d`."""
    return _max_pool(1, x, kernel_size, stride, padding, return_mask, ceil_mode, "NCL")


@explained
def max_pool2d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """The largest value of each window of images.

    `stride` defaults to the kernel's size, and `padding` is as in `conv2d`. `ceil_mode` keeps a last window that
    overhangs. `return_mask` also gives each maximum's position in the flattened spatial axes.
    """
    return _max_pool(2, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


@explained
def max_pool3d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Any:
    """The largest value of each window of volumes. See `max_pool2d`."""
    return _max_pool(3, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


@explained
def avg_pool1d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Tensor:
    """The mean of each window of sequences. See `avg_pool2d`."""
    return _avg_pool(1, x, kernel_size, stride, padding, ceil_mode, exclusive, None, "NCL")


@explained
def avg_pool2d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The mean of each window of images.

    The windows are as in `max_pool2d`. `exclusive` leaves padding out of the count. `divisor_override` scales the
    means by the kernel's size over that number, so that a whole window gives its sum divided by it.
    """
    return _avg_pool(2, x, kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format)


@explained
def avg_pool3d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """The mean of each window of volumes. See `avg_pool2d`."""
    return _avg_pool(3, x, kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format)


@keywords(x="input", return_mask="return_indices")
def adaptive_max_pool1d(x: Tensor, output_size: OutputSize, return_mask: bool = False, name: str | None = None) -> Any:
    """The largest value of each of `output_size` windows that share out sequences. See `adaptive_max_pool2d`."""
    return _adaptive_max_pool(1, x, output_size, return_mask)


@keywords(x="input", return_mask="return_indices")
def adaptive_max_pool2d(x: Tensor, output_size: OutputSize, return_mask: bool = False, name: str | None = None) -> Any:
    """The largest value of each of `output_size` windows that share out images. A size of None keeps that axis."""
    return _adaptive_max_pool(2, x, output_size, return_mask)


@keywords(x="input", return_mask="return_indices")
def adaptive_max_pool3d(x: Tensor, output_size: OutputSize, return_mask: bool = False, name: str | None = None) -> Any:
    """The largest value of each of `output_size` windows that share out volumes. See `adaptive_max_pool2d`."""
    return _adaptive_max_pool(3, x, output_size, return_mask)


@keywords(x="input")
def adaptive_avg_pool1d(x: Tensor, output_size: OutputSize, name: str | None = None) -> Tensor:
    """The mean of each of `output_size` windows that share out sequences. See `adaptive_avg_pool2d`."""
    return _adaptive_avg_pool(1, x, output_size, "NCL")


@keywords(x="input")
def adaptive_avg_pool2d(
    x: Tensor, output_size: OutputSize, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """The mean of each of `output_size` windows that share out images. A size of None keeps that axis."""
    return _adaptive_avg_pool(2, x, output_size, data_format)


@keywords(x="input")
def adaptive_avg_pool3d(
    x: Tensor, output_size: OutputSize, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """The mean of each of `output_size` windows that share out volumes. See `adaptive_avg_pool2d`."""
    return _adaptive_avg_pool(3, x, output_size, data_format)
