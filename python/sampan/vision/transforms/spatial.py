"""Random crops, flips, warps and erasures."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import sampan
from sampan._C import Tensor
from sampan.vision.transforms import functional as F
from sampan.vision.transforms._geometry import Pair, Points
from sampan.vision.transforms.base import Keys, RandomTransform, Range
from sampan.vision.transforms.functional import Fill, Image, Size


def _rectangles(area: int, shares: Pair, ratios: Pair) -> Iterator[tuple[int, int]]:
    """Ten tries at the sides of a rectangle, with a share of the area and a ratio of its first side to its second."""
    for _ in range(10):
        part = np.random.uniform(shares[0], shares[1]) * area
        ratio = math.exp(np.random.uniform(math.log(ratios[0]), math.log(ratios[1])))
        yield round(math.sqrt(part * ratio)), round(math.sqrt(part / ratio))


class RandomResizedCrop(RandomTransform):
    """Resizes a crop whose share of the area is in the range `scale`, and whose width over height is in `ratio`."""

    def __init__(
        self,
        size: Size,
        scale: Pair = (0.08, 1.0),
        ratio: Pair = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.interpolation = F._pair("RandomResizedCrop: size", size), interpolation
        self.scale, self.ratio = self._range("scale", scale, 0), self._range("ratio", ratio, 1e-9)

    def _choose(self, width: int, height: int) -> tuple[int, int, int, int]:
        for w, h in _rectangles(width * height, self.scale, self.ratio):
            if 0 < w <= width and 0 < h <= height:
                return random.randint(0, height - h), random.randint(0, width - w), h, w
        w, h = min(width, round(height * self.ratio[1])) or 1, min(height, round(width / self.ratio[0])) or 1
        return (height - h) // 2, (width - w) // 2, h, w

    def _apply_image(self, img: Image) -> Image:
        return F.resize(F.crop(img, *self._choose(*F._size(img))), self.size, self.interpolation)


class RandomCrop(RandomTransform):
    """Crops anywhere, after adding `padding`, and with `pad_if_needed` more where the image is too small."""

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size = tuple(map(int, F._pair("RandomCrop: size", size)))
        self.padding, self.pad_if_needed, self.fill, self.padding_mode = padding, pad_if_needed, fill, padding_mode

    def _get_param(self, img: Image, output_size: Sequence[int]) -> tuple[int, int, int, int]:
        (width, height), (h, w) = F._size(img), output_size
        self._require(h <= height and w <= width, "size", (h, w), f"at most the image's {(height, width)}")
        return (
            (0, 0, h, w)
            if (h, w) == (height, width)
            else (random.randint(0, height - h), random.randint(0, width - w), h, w)
        )

    def _apply_image(self, img: Image) -> Image:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        lack = [max(wanted - length, 0) for wanted, length in zip(self.size[::-1], F._size(img))]
        if self.pad_if_needed and any(lack):
            img = F.pad(img, lack, self.fill, self.padding_mode)
        return F.crop(img, *self._get_param(img, self.size))


class _Sometimes(RandomTransform):
    def __init__(self, prob: float = 0.5, keys: Keys = None) -> None:
        super().__init__(keys)
        self.prob = self._share("prob", prob)

    def _happens(self) -> bool:
        return random.random() < self.prob


class RandomHorizontalFlip(_Sometimes):
    """Swaps left and right with probability `prob`."""

    def _apply_image(self, img: Image) -> Image:
        return F.hflip(img) if self._happens() else img


class RandomVerticalFlip(_Sometimes):
    """Swaps top and bottom with probability `prob`."""

    def _apply_image(self, img: Image) -> Image:
        return F.vflip(img) if self._happens() else img


class RandomRotation(RandomTransform):
    """Applies `rotate` with an angle in the range `degrees`, or within that number of zero."""

    def __init__(
        self,
        degrees: Range,
        interpolation: str = "nearest",
        expand: bool = False,
        center: Pair | None = None,
        fill: Fill = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees = self._angles("degrees", degrees)
        self.interpolation, self.expand, self.center, self.fill = interpolation, expand, center, fill

    def _apply_image(self, img: Image) -> Image:
        return F.rotate(img, random.uniform(*self.degrees), self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(RandomTransform):
    """Applies `affine` with arguments from these ranges. `translate` is the most, in shares of the width and height."""

    def __init__(
        self,
        degrees: Range,
        translate: Pair | None = None,
        scale: Pair | None = None,
        shear: Range | None = None,
        interpolation: str = "nearest",
        fill: Fill = 0,
        center: Pair | None = None,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        if translate is not None:
            translate = [self._share("translate", share) for share in F._pair("RandomAffine: translate", translate)]
        self._require(scale is None or (np.shape(scale) == (2,) and min(scale) > 0), "scale", scale, "a positive pair")
        self.degrees, self.translate, self.scale = self._angles("degrees", degrees), translate, scale
        self.shear = None if shear is None else self._angles("shear", shear, (2, 4))
        self.interpolation, self.fill, self.center = interpolation, fill or 0, center

    def _apply_image(self, img: Image) -> Image:
        angle, move, scale, shear = random.uniform(*self.degrees), [0, 0], 1.0, [0.0, 0.0]
        if self.translate is not None:
            move = [int(random.uniform(-share * n, share * n)) for share, n in zip(self.translate, F._size(img))]
        if self.scale is not None:
            scale = random.uniform(*self.scale)
        if self.shear is not None:
            for axis, limits in enumerate(zip(self.shear[::2], self.shear[1::2])):
                shear[axis] = random.uniform(*limits)
        return F.affine(img, angle, move, scale, shear, self.interpolation, self.fill, self.center)


class RandomPerspective(_Sometimes):
    """With probability `prob`, pulls each corner inward by up to `distortion_scale` of the way to the middle."""

    def __init__(
        self,
        prob: float = 0.5,
        distortion_scale: float = 0.5,
        interpolation: str = "nearest",
        fill: Fill = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(prob, keys)
        self.distortion_scale = self._share("distortion_scale", distortion_scale)
        self.interpolation, self.fill = interpolation, fill

    def get_params(self, width: int, height: int, distortion_scale: float) -> tuple[Points, Points]:
        """The corners, clockwise from the top left, and where they move."""

        def pulled(length: int, is_far: int) -> int:
            reach = int(distortion_scale * (length // 2)) + 1
            return int(random.uniform(length - reach, length) if is_far else random.uniform(0, reach))

        corners = ((0, 0), (1, 0), (1, 1), (0, 1))
        moved = [[pulled(width, x), pulled(height, y)] for x, y in corners]
        return [[x * (width - 1), y * (height - 1)] for x, y in corners], moved

    def _apply_image(self, img: Image) -> Image:
        if not self._happens():
            return img
        return F.perspective(img, *self.get_params(*F._size(img), self.distortion_scale), self.interpolation, self.fill)


class RandomErasing(_Sometimes):
    """With probability `prob`, sets a rectangle to `value`: a number, one for each channel, or "random" for noise."""

    def __init__(
        self,
        prob: float = 0.5,
        scale: Pair = (0.02, 0.33),
        ratio: Pair = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(prob, keys)
        self._require(not isinstance(value, str) or value == "random", "value", value, "numbers or 'random'")
        self.scale, self.ratio = self._range("scale", scale, 0, 1), self._range("ratio", ratio, 1e-9)
        self.value, self.inplace = value, inplace

    def _patch(self, img: Image, height: int, width: int) -> Any:
        is_tensor = isinstance(img, Tensor)
        channels = img.shape[-3] if is_tensor else np.atleast_3d(np.asarray(img)).shape[2]
        if not isinstance(self.value, str):
            self._require(
                np.size(self.value) in (1, channels),
                "value",
                self.value,
                f"a number for all {channels} channels, or for each",
            )
            return sampan.to_tensor(self.value, img.dtype).reshape([-1, 1, 1]) if is_tensor else np.ravel(self.value)
        if is_tensor:
            return sampan.randn([channels, height, width]).astype(img.dtype)
        return np.random.normal(size=(height, width, channels)) * 255

    def _apply_image(self, img: Image) -> Image:
        if not self._happens():
            return img
        width, height = F._size(img)
        for h, w in _rectangles(width * height, self.scale, self.ratio):
            if h < height and w < width:
                patch = self._patch(img, h, w)
                top, left = np.random.randint(height - h + 1), np.random.randint(width - w + 1)
                return F.erase(img, top, left, h, w, patch, self.inplace)
        return img
