"""Resampling and rearranging of images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sampan import _C
from sampan._decorators import keywords
from sampan._errors import explained
from sampan.framework.mode import autocast_input
from sampan.nn.functional._layout import FORMATS, check_spatial_axes, from_channels_first, to_channels_first

if TYPE_CHECKING:
    from sampan._typing import ShapeLike, Tensor

    Scales: TypeAlias = float | Tensor | Sequence[float | Tensor]

__all__ = ["channel_shuffle", "grid_sample", "interpolate", "pixel_shuffle", "pixel_unshuffle", "upsample"]

# The numbers of the C++ enumerators of SampleMode and GridPadding.
_NEAREST, _LINEAR, _CUBIC = range(3)
_GRID_PADDINGS = {"zeros": 0, "border": 1, "reflection": 2}
_GRID_MODES = {"nearest": _NEAREST, "bilinear": _LINEAR}
# Each mode's filter, and the number of spatial axes that its name demands.
_MODES = {
    "nearest": (_NEAREST, None),
    "area": (None, None),
    "linear": (_LINEAR, 1),
    "bilinear": (_LINEAR, 2),
    "trilinear": (_LINEAR, 3),
    "bicubic": (_CUBIC, 2),
}


def _choice(op: str, argument: str, word: str, choices: dict[str, Any]) -> Any:
    if word not in choices:
        raise ValueError(f"{op}: {argument} is {word!r}; it must be one of {', '.join(choices)}")
    return choices[word]


def _as_list(values: Any) -> list[Any]:
    if isinstance(values, (_C.Tensor, np.ndarray)):
        return list(values.reshape([-1]).tolist())
    return list(values) if isinstance(values, (list, tuple)) else [values]


def _whole_sizes(size: Any) -> Any:
    """Sizes are often computed with `/`. Paddle truncates them."""
    if isinstance(size, _C.Tensor):
        return size.astype("int64")
    return [
        _whole_sizes(item)
        if isinstance(item, _C.Tensor)
        else int(item)
        if isinstance(item, (float, np.floating))
        else item
        for item in _as_list(size)
    ]


@keywords(x="input")
def interpolate(
    x: Tensor,
    size: ShapeLike | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resize the spatial axes to `size`, or by `scale_factor` rounding down.

    `mode` is nearest, area, linear, bilinear, trilinear or bicubic. With `step = input / output` (or `1 /
    scale_factor`, unless `recompute_scale_factor`), output `i` reads the position `(i + 0.5) * step - 0.5`; the
    nearest mode, and the linear ones with `align_mode=1`, read `i * step`. `align_corners` maps the first and last
    pixels onto each other. `antialias` widens the filter when shrinking.
    """
    sampling, axes = _choice("interpolate", "mode", mode.lower(), _MODES)
    if axes is not None:
        check_spatial_axes(f"interpolate in the {mode} mode", x, axes)
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: give exactly one of size and scale_factor")
    if size is not None and recompute_scale_factor:
        raise ValueError("interpolate: recompute_scale_factor needs scale_factor, not size")
    if align_corners and sampling == _NEAREST:
        raise ValueError("interpolate: align_corners needs a linear or cubic mode")
    data_format = "NCHW" if data_format is None else data_format.upper()
    x = to_channels_first("interpolate", autocast_input(f"{mode.lower()}_interp_v2", x), data_format)
    sizes = [] if size is None else _whole_sizes(size)
    scales = [] if scale_factor is None else _as_list(scale_factor)
    if scales and (recompute_scale_factor or sampling is None):
        sizes, scales = _C.scaled_sizes(x, scales), []
    if sampling is None:
        y = _C.adaptive_avg_pool(x, sizes)
    else:
        y = _C.interpolate(x, sizes, scales, sampling, bool(align_corners), align_mode, antialias)
    return from_channels_first(y, data_format)


@explained
def upsample(
    x: Tensor,
    size: ShapeLike | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Another name for `interpolate`."""
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)


@keywords(x="input")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: str | None = None,
) -> Tensor:
    """Read `x` at the (x, y) or (x, y, z) points of `grid`, on a scale where the image spans -1 to 1.

    `mode` is bilinear or nearest. `padding_mode` says what lies outside: zeros, border or reflection.
    """
    sampling = _choice("grid_sample", "mode", mode, _GRID_MODES)
    padding = _choice("grid_sample", "padding_mode", padding_mode, _GRID_PADDINGS)
    return _C.grid_sample(x, grid, sampling, padding, align_corners)


def _images(op: str, x: Tensor, data_format: str, argument: str, factor: int, divisors: tuple[int, ...]) -> Tensor:
    """x with channels first, once its channels, height and width are known to be multiples of `divisors`."""
    check_spatial_axes(op, x, 2)
    x = to_channels_first(op, x, data_format, FORMATS[2])
    if factor < 1:
        raise ValueError(f"{op}: {argument} is {factor}; it must be positive")
    for what, size, divisor in zip(("channel count", "height", "width"), x.shape[1:], divisors):
        if isinstance(size, int) and size % divisor != 0:
            raise ValueError(f"{op}: {argument} is {factor}, so x's {what} ({size}) must be a multiple of {divisor}")
    return x


@explained
def pixel_shuffle(x: Tensor, upscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Spread each run of `upscale_factor ** 2` channels over a square of pixels."""
    r = upscale_factor
    x = _images("pixel_shuffle", x, data_format, "upscale_factor", r, (r * r, 1, 1))
    n, c, h, w = x.shape
    blocks = _C.reshape(x, [n, c // (r * r), r, r, h, w]).transpose([0, 1, 4, 2, 5, 3])
    return from_channels_first(_C.reshape(blocks.clone(), [n, c // (r * r), h * r, w * r]), data_format)


@explained
def pixel_unshuffle(x: Tensor, downscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Fold each square of `downscale_factor` pixels a side into channels: the inverse of `pixel_shuffle`."""
    r = downscale_factor
    x = _images("pixel_unshuffle", x, data_format, "downscale_factor", r, (1, r, r))
    n, c, h, w = x.shape
    blocks = _C.reshape(x, [n, c, h // r, r, w // r, r]).transpose([0, 1, 3, 5, 2, 4])
    return from_channels_first(_C.reshape(blocks.clone(), [n, c * r * r, h // r, w // r]), data_format)


@explained
def channel_shuffle(x: Tensor, groups: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Interleave the channels of `groups` groups."""
    x = _images("channel_shuffle", x, data_format, "groups", groups, (groups, 1, 1))
    n, c, h, w = x.shape
    blocks = _C.reshape(x, [n, groups, c // groups, h, w]).transpose([0, 2, 1, 3, 4])
    return from_channels_first(_C.reshape(blocks.clone(), [n, c, h, w]), data_format)
