"""Layers that rearrange the pixels and channels of images."""

from __future__ import annotations

from sampan._C import Tensor
from sampan.nn import functional as F
from sampan.nn.layer.layers import Layer, describe

__all__ = ["ChannelShuffle", "PixelShuffle", "PixelUnshuffle"]


def _describe(layer: Layer, **settings: int) -> str:
    layout = {} if layer._data_format == "NCHW" else {"data_format": layer._data_format}
    return describe(layer._name, **settings, **layout)


class PixelShuffle(Layer):
    """Spreads channels over squares of pixels, `upscale_factor` on a side."""

    def __init__(self, upscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__()
        self._upscale_factor, self._data_format, self._name = upscale_factor, data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return F.pixel_shuffle(x, self._upscale_factor, self._data_format)

    def extra_repr(self) -> str:
        return _describe(self, upscale_factor=self._upscale_factor)


class PixelUnshuffle(Layer):
    """Gathers squares of pixels, `downscale_factor` on a side, into channels."""

    def __init__(self, downscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__()
        self._downscale_factor, self._data_format, self._name = downscale_factor, data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return F.pixel_unshuffle(x, self._downscale_factor, self._data_format)

    def extra_repr(self) -> str:
        return _describe(self, downscale_factor=self._downscale_factor)


class ChannelShuffle(Layer):
    """Interleaves the channels of `groups` groups."""

    def __init__(self, groups: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__()
        self._groups, self._data_format, self._name = groups, data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return F.channel_shuffle(x, self._groups, self._data_format)

    def extra_repr(self) -> str:
        return _describe(self, groups=self._groups)
