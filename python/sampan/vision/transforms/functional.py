"""Transforms of one image, which is a PIL image, a NumPy array with channels last, or a tensor with channels first."""

from __future__ import annotations

import importlib
import numbers
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

import sampan
from sampan._C import Tensor
from sampan._errors import explained
from sampan.vision.transforms import _array, _tensor
from sampan.vision.transforms._geometry import Affine, Pair, Points

Image: TypeAlias = Any  # naming PIL's class would import it
Size: TypeAlias = int | Sequence[int]
Fill: TypeAlias = float | str | Sequence[float] | None

PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


def _is_pil_image(img: Any) -> bool:
    return "PIL.Image" in sys.modules and isinstance(img, sys.modules["PIL.Image"].Image)


def _is_numpy_image(img: Any) -> bool:
    return isinstance(img, np.ndarray) and img.ndim in (2, 3)


def _is_tensor_image(img: Any) -> bool:
    return isinstance(img, Tensor)


def _backend(img: Image, interpolation: str = "nearest") -> Any:
    if _is_numpy_image(img):
        backend: Any = _array
    elif _is_tensor_image(img) and img.ndim in (3, 4):
        backend = _tensor
    elif _is_pil_image(img):
        backend = importlib.import_module("sampan.vision.transforms._pil")
    else:
        got = f"{type(img).__name__} {list(img.shape)}" if hasattr(img, "shape") else type(img).__name__
        raise TypeError(f"expected a PIL image, an array of 2 or 3 axes or a tensor of 3 or 4, got {got}")
    if interpolation not in backend.FILTERS:
        choices = ", ".join(backend.FILTERS)
        raise ValueError(f"interpolation is {interpolation!r}; for this kind of image it must be one of {choices}")
    return backend


def _size(img: Image) -> tuple[int, int]:
    """The width and the height."""
    return _backend(img).size(img)


def _pair(name: str, value: Any) -> tuple[Any, Any]:
    if isinstance(value, numbers.Number):
        return value, value
    if len(value) != 2:
        raise ValueError(f"{name} is {value!r}; it must be a pair")
    return value[0], value[1]


def _margins(padding: Size) -> tuple[int, int, int, int]:
    sides = np.ravel(padding).tolist()
    if len(sides) not in (1, 2, 4) or not all(isinstance(side, int) for side in sides):
        raise ValueError(f"padding is {padding!r}; it must be 1, 2 or 4 integers")
    return tuple(sides * (4 // len(sides)))


def _has_channels_first(data_format: str) -> bool:
    if data_format.upper() not in ("CHW", "HWC"):
        raise ValueError(f"data_format is {data_format!r}; it must be CHW or HWC")
    return data_format.upper() == "CHW"


def _factor(value: float) -> float:
    if not value >= 0:
        raise ValueError(f"the factor is {value}; it must not be negative")
    return value


@explained
def to_tensor(pic: Image, data_format: str = "CHW") -> Tensor:
    """The image as a tensor. Bytes become float32 from 0 to 1."""
    channels_first = _has_channels_first(data_format)
    if _is_tensor_image(pic):
        return pic if channels_first else pic.transpose([1, 2, 0])
    is_array = _backend(pic) is _array
    pixels = np.atleast_3d(np.asarray(pic))
    if not is_array and pixels.dtype.kind in "bu" and pixels.dtype != np.uint8:
        pixels = (pixels != 0).astype(np.float32) if pic.mode == "1" else pixels.astype(np.int32)
    pixels = pixels.transpose(2, 0, 1) if channels_first else pixels
    if pixels.dtype == np.uint8:
        pixels = pixels.astype(np.float32, order="C")
        pixels /= 255
    return sampan.to_tensor(pixels)


@explained
def normalize(img: Image, mean: Any, std: Any, data_format: str = "CHW", to_rgb: bool = False) -> Any:
    """(img - mean) / std, with values for each channel, which `to_rgb` first reverses. A PIL image gives an array."""
    shape = [-1, 1, 1] if _has_channels_first(data_format) else [1, 1, -1]
    axis = shape.index(-1) - 3
    if _is_tensor_image(img):
        dtype = img.dtype if img.is_floating_point() else "float32"
        mean, std = (sampan.to_tensor(values, dtype).reshape(shape) for values in (mean, std))
        flip = sampan.flip
    else:
        img = np.asarray(img, np.float32) if _is_pil_image(img) else np.asarray(img)
        mean, std = (np.asarray(values, np.float32).reshape(shape) for values in (mean, std))
        flip = np.flip  # type: ignore[assignment]
    channels = img.shape[axis] if img.ndim >= -axis else 1
    if len({channels, mean.shape[axis], std.shape[axis]} - {1}) > 1:
        counts = f"mean has {mean.shape[axis]} values and std {std.shape[axis]}"
        raise ValueError(f"the image is {list(img.shape)}, so {channels} channels as {data_format}, but {counts}")
    return ((flip(img, axis) if to_rgb and channels > 1 else img) - mean) / std


@explained
def resize(img: Image, size: Size, interpolation: str = "bilinear") -> Image:
    """Resizes to (height, width), or in proportion so that the shorter side is `size`."""
    backend = _backend(img, interpolation := interpolation.lower())
    if isinstance(size, int | np.integer):
        width, height = backend.size(img)
        if (shorter := min(width, height)) == size:
            return img
        size = (size * height // max(shorter, 1), size * width // max(shorter, 1))
    height, width = _pair("size", size)
    if any(isinstance(side, int | np.integer) and side <= 0 for side in (width, height, *backend.size(img))):
        raise ValueError(f"cannot resize {backend.size(img)[::-1]} to {(height, width)}; sizes must be positive")
    return backend.resize(img, width, height, interpolation)


@explained
def pad(img: Image, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> Image:
    """Adds margins: one for all, (sides, top and bottom), or (left, top, right, bottom). Negative ones crop."""
    if padding_mode not in PADDING_MODES:
        raise ValueError(f"padding_mode is {padding_mode!r}; it must be one of {', '.join(PADDING_MODES)}")
    backend, margins = _backend(img), _margins(padding)
    if min(margins) < 0:
        (width, height), (left, top, right, bottom) = backend.size(img), (max(-side, 0) for side in margins)
        img = backend.crop(img, top, left, max(height - top - bottom, 0), max(width - left - right, 0))
    return backend.pad(img, tuple(max(side, 0) for side in margins), fill, padding_mode)


def _window(img: Image, top: int, left: int, height: int, width: int) -> Image:
    """A crop with zeros wherever it lies outside the image."""
    backend = _backend(img)
    full_width, full_height = backend.size(img)
    margins = [max(excess, 0) for excess in (-left, -top, left + width - full_width, top + height - full_height)]
    if any(margins):
        img = backend.pad(img, tuple(margins), 0, "constant")
    return backend.crop(img, max(top, 0), max(left, 0), height, width)


@explained
def crop(img: Image, top: int, left: int, height: int, width: int) -> Image:
    """A rectangle of the image. That of an array or a tensor is a view, and stops at the right and bottom edges."""
    if top < 0 or left < 0:
        return _window(img, top, left, height, width)
    return _backend(img).crop(img, top, left, height, width)


@explained
def center_crop(img: Image, output_size: Size) -> Image:
    """The middle (height, width) of the image, padded with zeros if it is smaller."""
    (width, height), (new_height, new_width) = _size(img), map(int, _pair("output_size", output_size))
    return _window(img, round((height - new_height) / 2), round((width - new_width) / 2), new_height, new_width)


@explained
def hflip(img: Image) -> Image:
    """Swaps left and right."""
    return _backend(img).flip(img, True)


@explained
def vflip(img: Image) -> Image:
    """Swaps top and bottom."""
    return _backend(img).flip(img, False)


@explained
def adjust_brightness(img: Image, brightness_factor: float) -> Image:
    """0 gives black, and 1 the same image."""
    return _backend(img).adjust_brightness(img, _factor(brightness_factor))


@explained
def adjust_contrast(img: Image, contrast_factor: float) -> Image:
    """0 gives an even gray, and 1 the same image."""
    return _backend(img).adjust_contrast(img, _factor(contrast_factor))


@explained
def adjust_saturation(img: Image, saturation_factor: float) -> Image:
    """0 gives shades of gray, and 1 the same image."""
    return _backend(img).adjust_saturation(img, _factor(saturation_factor))


@explained
def adjust_hue(img: Image, hue_factor: float) -> Image:
    """Turns the hues by a share of the colour wheel, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"hue_factor is {hue_factor}; it must be from -0.5 to 0.5")
    return _backend(img).adjust_hue(img, hue_factor)


@explained
def to_grayscale(img: Image, num_output_channels: int = 1) -> Image:
    """The brightness of an RGB image, in one channel or three."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels is {num_output_channels}; it must be 1 or 3")
    return _backend(img).to_grayscale(img, num_output_channels)


@explained
def affine(
    img: Image,
    angle: float,
    translate: Pair,
    scale: float,
    shear: float | Pair,
    interpolation: str = "nearest",
    fill: Fill = 0,
    center: Pair | None = None,
) -> Image:
    """Shears, rotates and scales about `center`, and then moves by `translate`. Angles are in degrees."""
    if not scale > 0:
        raise ValueError(f"scale is {scale}; it must be positive")
    slants: Any = shear
    slants = (slants, 0) if np.ndim(slants) == 0 else _pair("shear", slants[0] if len(slants) == 1 else slants)
    center = None if center is None else _pair("center", center)
    motion = Affine(float(angle), _pair("translate", translate), scale, slants, center)
    return _backend(img, interpolation).affine(img, motion, interpolation, fill)


@explained
def rotate(
    img: Image,
    angle: float,
    interpolation: str = "nearest",
    expand: bool = False,
    center: Pair | None = None,
    fill: Fill = 0,
) -> Image:
    """Rotates anticlockwise, in degrees. With `expand` the result is large enough for all of a centred rotation."""
    center = None if center is None else _pair("center", center)
    return _backend(img, interpolation).rotate(img, float(angle), expand, center, interpolation, fill)


@explained
def perspective(
    img: Image, startpoints: Points, endpoints: Points, interpolation: str = "nearest", fill: Fill = 0
) -> Image:
    """Warps the image so that four points (x, y) move to four others."""
    if not np.shape(startpoints) == np.shape(endpoints) == (4, 2):
        raise ValueError("startpoints and endpoints must each be four points (x, y)")
    return _backend(img, interpolation).perspective(img, startpoints, endpoints, interpolation, fill)


@explained
def erase(img: Image, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Image:
    """Sets `h` rows from row `i`, and `w` columns from column `j`, to `v`."""
    return _backend(img).erase(img, slice(i, i + h), slice(j, j + w), v, inplace)
