"""Random changes of colour. A number x stands for factors from 1 - x to 1 + x, or for hues from -x to x."""

from __future__ import annotations

import math
import numbers
import random
from typing import Any

from sampan.vision.transforms import functional as F
from sampan.vision.transforms.base import Compose, Keys, RandomTransform, Range
from sampan.vision.transforms.functional import Image


class _Jitter(RandomTransform):
    _adjust: Any
    _lowest, _neutral, _highest = 0.0, 1.0, math.inf

    def __init__(self, value: Range, keys: Keys = None) -> None:
        super().__init__(keys)
        if isinstance(value, numbers.Real):
            reach = float(value)
            self._require(0 <= reach <= self._highest, "value", value, f"from 0 to {self._highest}")
            value = [max(self._neutral - reach, self._lowest), self._neutral + reach]
        low, high = self._range("value", value, self._lowest, self._highest)
        self.value = None if low == high == self._neutral else [low, high]

    def _apply_image(self, img: Image) -> Image:
        return img if self.value is None else type(self)._adjust(img, random.uniform(*self.value))


class BrightnessTransform(_Jitter):
    """Applies `adjust_brightness` with a random factor."""

    _adjust = F.adjust_brightness


class ContrastTransform(_Jitter):
    """Applies `adjust_contrast` with a random factor."""

    _adjust = F.adjust_contrast


class SaturationTransform(_Jitter):
    """Applies `adjust_saturation` with a random factor."""

    _adjust = F.adjust_saturation


class HueTransform(_Jitter):
    """Applies `adjust_hue` with a random factor."""

    _adjust = F.adjust_hue
    _lowest, _neutral, _highest = -0.5, 0.0, 0.5


class ColorJitter(RandomTransform):
    """Changes brightness, contrast, saturation and hue at random, in a random order."""

    def __init__(
        self,
        brightness: Range | None = 0,
        contrast: Range | None = 0,
        saturation: Range | None = 0,
        hue: Range | None = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.brightness, self.contrast, self.saturation, self.hue = brightness, contrast, saturation, hue
        self._steps()

    def _steps(self) -> list[_Jitter]:
        kinds = (BrightnessTransform, ContrastTransform, SaturationTransform, HueTransform)
        values = (self.brightness, self.contrast, self.saturation, self.hue)
        return [kind(value) for kind, value in zip(kinds, values) if value is not None]

    def _apply_image(self, img: Image) -> Image:
        random.shuffle(steps := self._steps())
        return Compose(steps)(img)
