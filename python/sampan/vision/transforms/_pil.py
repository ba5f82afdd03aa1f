"""Transforms of PIL images. It is imported only once there is such an image."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from sampan.vision.transforms import _array
from sampan.vision.transforms._geometry import Affine, Pair, Points, projection

FILTERS = {name.lower(): value for name, value in Image.Resampling.__members__.items()}


def _color(img: Image.Image, fill: Any) -> Any:
    """PIL would take one number for a packed colour."""
    if isinstance(fill, numbers.Real):
        bands = len(img.getbands())
        return fill if img.mode == "F" else int(fill) if bands == 1 else (int(fill),) * min(bands, 3)  # type: ignore[call-overload]
    return tuple(fill) if isinstance(fill, list) else fill


def _color_or_blank(img: Image.Image, fill: Any) -> Any:
    """0 is also transparent."""
    return 0 if fill is None or fill == 0 else _color(img, fill)


def _like(img: Image.Image, pixels: np.ndarray) -> Image.Image:
    if img.mode == "1":
        return Image.fromarray(pixels)
    result = Image.frombytes(img.mode, _array.size(pixels), pixels.tobytes())
    if palette := img.getpalette():
        result.putpalette(palette)
    return result


def size(img: Image.Image) -> tuple[int, int]:
    return img.size


def resize(img: Image.Image, width: int, height: int, interpolation: str) -> Image.Image:
    return img.resize((width, height), FILTERS[interpolation])


def pad(img: Image.Image, margins: tuple[int, int, int, int], fill: Any, mode: str) -> Image.Image:
    if mode == "constant":
        return ImageOps.expand(img, margins, _color_or_blank(img, fill))
    return _like(img, _array.pad(np.asarray(img), margins, fill, mode))


def crop(img: Image.Image, top: int, left: int, height: int, width: int) -> Image.Image:
    return img.crop((left, top, left + width, top + height))


def flip(img: Image.Image, horizontally: bool) -> Image.Image:
    return ImageOps.mirror(img) if horizontally else ImageOps.flip(img)


def adjust_brightness(img: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Brightness(img).enhance(factor)


def adjust_contrast(img: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Contrast(img).enhance(factor)


def adjust_saturation(img: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Color(img).enhance(factor)


def adjust_hue(img: Image.Image, factor: float) -> Image.Image:
    if Image.getmodebase(img.mode) == "L":
        return img
    turned = [(hue + int(factor * 255)) % 256 for hue in range(256)]
    result = img.convert("HSV").point([*turned, *range(256), *range(256)]).convert(img.mode)
    if img.mode == "RGBA":
        result.putalpha(img.getchannel("A"))
    return result


def to_grayscale(img: Image.Image, channels: int) -> Image.Image:
    gray = img.convert("L")
    return gray if channels == 1 else gray.convert("RGB")


def _warp(img: Image.Image, kind: Image.Transform, numbers: np.ndarray, interpolation: str, fill: Any) -> Image.Image:
    color = _color_or_blank(img, fill) or None
    return img.transform(img.size, kind, numbers.tolist(), FILTERS[interpolation], fillcolor=color)


def affine(img: Image.Image, motion: Affine, interpolation: str, fill: Any) -> Image.Image:
    return _warp(img, Image.Transform.AFFINE, motion.inverse(*img.size).ravel()[:6], interpolation, fill)


def rotate(img: Image.Image, angle: float, expand: bool, center: Pair | None, interpolation: str, fill: Any) -> Any:
    point = None if center is None else (center[0], center[1])
    return img.rotate(angle, FILTERS[interpolation], expand, point, fillcolor=_color(img, fill))


def perspective(img: Image.Image, sources: Points, targets: Points, interpolation: str, fill: Any) -> Image.Image:
    return _warp(img, Image.Transform.PERSPECTIVE, projection(sources, targets).ravel()[:8], interpolation, fill)


def erase(img: Image.Image, rows: slice, columns: slice, value: Any, inplace: bool) -> Image.Image:
    result = _like(img, _array.erase(np.array(img), rows, columns, value, True))
    if not inplace:
        return result
    img.paste(result)
    return img
