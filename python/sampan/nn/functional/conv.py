"""Convolutions and their transposes over one, two and three spatial axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sampan import _C
from sampan._decorators import keywords
from sampan._errors import explained
from sampan.nn.functional._layout import FORMATS, spatial_pairs

if TYPE_CHECKING:
    from sampan._typing import ShapeLike, Tensor

    PerAxis = int | Sequence[int]
    Padding = str | int | Sequence[int] | Sequence[Sequence[int]]

__all__ = ["conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose"]


def _options(
    op: str, stride: PerAxis, padding: Any, dilation: PerAxis, groups: int, data_format: str
) -> tuple[Any, ...]:
    """The fields of the C++ `ConvolutionOptions`."""
    channels_first, channels_last = FORMATS[int(op[len("conv")])]
    if data_format not in (channels_first, channels_last):
        raise ValueError(f"{op}: data_format is {data_format!r}; it must be {channels_first!r} or {channels_last!r}")
    same = False
    if isinstance(padding, str):
        if padding.upper() not in ("SAME", "VALID"):
            raise ValueError(f"{op}: padding is {padding!r}; as a word it must be 'SAME' or 'VALID'")
        same, padding = padding.upper() == "SAME", 0
    elif isinstance(padding, (list, tuple)) and padding and isinstance(padding[0], (list, tuple)):
        padding = spatial_pairs(op, padding, data_format)
    return stride, padding, dilation, groups, same, data_format == channels_last


@keywords(x="input")
def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """Slide `weight`, [out, in / groups, width], along sequences. The other arguments are as in `conv2d`."""
    return _C.conv1d(x, weight, bias, _options("conv1d", stride, padding, dilation, groups, data_format))


@keywords(x="input")
def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Slide `weight`, [out, in / groups, height, width], over images and add `bias`.

    `padding` is one number, one for each spatial axis, two for each (before, after), a pair for every axis of `x`,
    "VALID" for none, or "SAME" for a result of ceil(size / stride). As in Paddle, "SAME" resets `dilation` to 1.
    """
    return _C.conv2d(x, weight, bias, _options("conv2d", stride, padding, dilation, groups, data_format))


@keywords(x="input")
def conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Slide `weight`, [out, in / groups, depth, height, width], over volumes. The rest is as in `conv2d`."""
    return _C.conv3d(x, weight, bias, _options("conv3d", stride, padding, dilation, groups, data_format))


@explained
def conv1d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    output_size: int | ShapeLike | None = None,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv1d`; `weight` is [in, out / groups, width]. See `conv2d_transpose`."""
    options = _options("conv1d_transpose", stride, padding, dilation, groups, data_format)
    return _C.conv1d_transpose(x, weight, bias, options, output_padding, output_size)


@explained
def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    output_size: int | ShapeLike | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv2d`, which enlarges images by `stride`; `weight` is [in, out / groups, height, width].

    Several sizes convolve to that of `x`. The result has the smallest, unless `output_padding` adds to it or
    `output_size` names another.
    """
    options = _options("conv2d_transpose", stride, padding, dilation, groups, data_format)
    return _C.conv2d_transpose(x, weight, bias, options, output_padding, output_size)


@explained
def conv3d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    output_size: int | ShapeLike | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv3d`; `weight` is [in, out / groups, depth, height, width]. See `conv2d_transpose`."""
    options = _options("conv3d_transpose", stride, padding, dilation, groups, data_format)
    return _C.conv3d_transpose(x, weight, bias, options, output_padding, output_size)
