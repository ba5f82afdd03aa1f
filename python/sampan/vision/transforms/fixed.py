"""Transforms that do the same on every call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan._C import Tensor
from sampan.vision.transforms import functional as F
from sampan.vision.transforms.base import BaseTransform, Keys
from sampan.vision.transforms.functional import Fill, Image, Size


class ToTensor(BaseTransform):
    """Applies `to_tensor`."""

    def __init__(self, data_format: str = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, img: Image) -> Tensor:
        return F.to_tensor(img, self.data_format)


class Resize(BaseTransform):
    """Applies `resize`."""

    def __init__(self, size: Size, interpolation: str = "bilinear", keys: Keys = None) -> None:
        super().__init__(keys)
        self._require(isinstance(size, int | np.integer) or np.shape(size) == (2,), "size", size, "1 or 2 integers")
        self.size, self.interpolation = size, interpolation

    def _apply_image(self, img: Image) -> Image:
        return F.resize(img, self.size, self.interpolation)


class CenterCrop(BaseTransform):
    """Applies `center_crop`."""

    def __init__(self, size: Size, keys: Keys = None) -> None:
        super().__init__(keys)
        self.size = F._pair("CenterCrop: size", size)

    def _apply_image(self, img: Image) -> Image:
        return F.center_crop(img, self.size)


class Normalize(BaseTransform):
    """Applies `normalize`. One number stands for three channels, so it makes three of a gray image."""

    def __init__(
        self, mean: Any = 0.0, std: Any = 1.0, data_format: str = "CHW", to_rgb: bool = False, keys: Keys = None
    ) -> None:
        super().__init__(keys)
        self.mean, self.std = ([values] * 3 if np.isscalar(values) else values for values in (mean, std))
        self.data_format, self.to_rgb = data_format, to_rgb

    def _apply_image(self, img: Image) -> Any:
        return F.normalize(img, self.mean, self.std, self.data_format, self.to_rgb)


class Transpose(BaseTransform):
    """Permutes the axes, by default to put channels first. A PIL image gives an array."""

    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, img: Image) -> Any:
        return (img if isinstance(img, Tensor) else np.atleast_3d(np.asarray(img))).transpose(self.order)


class Pad(BaseTransform):
    """Applies `pad`."""

    def __init__(self, padding: Size, fill: Fill = 0, padding_mode: str = "constant", keys: Keys = None) -> None:
        super().__init__(keys)
        self._require(np.size(padding) in (1, 2, 4), "padding", padding, "1, 2 or 4 integers")
        self._require(padding_mode in F.PADDING_MODES, "padding_mode", padding_mode, f"one of {F.PADDING_MODES}")
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def _apply_image(self, img: Image) -> Image:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class Grayscale(BaseTransform):
    """Applies `to_grayscale`."""

    def __init__(self, num_output_channels: int = 1, keys: Keys = None) -> None:
        super().__init__(keys)
        self.num_output_channels = num_output_channels

    def _apply_image(self, img: Image) -> Image:
        return F.to_grayscale(img, self.num_output_channels)
