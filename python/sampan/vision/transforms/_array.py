"""Transforms of NumPy images, [height, width] or [height, width, channels], by OpenCV."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan.utils import try_import
from sampan.vision.transforms._geometry import Affine, Pair, Points, corners, extent

FILTERS = {"nearest": "NEAREST", "bilinear": "LINEAR", "area": "AREA", "bicubic": "CUBIC", "lanczos": "LANCZOS4"}

# What Paddle takes an image's mean to be in changing its contrast.
_TYPICAL_GRAY = 74


def _cv2() -> Any:
    return try_import("cv2")


def _filter(name: str) -> int:
    return getattr(_cv2(), f"INTER_{FILTERS[name]}")


def _with_axes_of(img: np.ndarray, result: np.ndarray) -> np.ndarray:
    """OpenCV drops an axis of one channel."""
    return result.reshape(*result.shape[:2], *img.shape[2:])


def _border(interpolation: str, fill: Any) -> dict[str, Any]:
    values = np.asarray(0 if fill is None else fill, float)
    return {"flags": _filter(interpolation), "borderValue": values.tolist() if values.size > 1 else [values.item()] * 4}


def _is_gray(img: np.ndarray) -> bool:
    return img.shape[2:] in ((), (1,))


def size(img: np.ndarray) -> tuple[int, int]:
    return img.shape[1], img.shape[0]


def resize(img: np.ndarray, width: int, height: int, interpolation: str) -> np.ndarray:
    return _with_axes_of(img, _cv2().resize(img, (width, height), interpolation=_filter(interpolation)))


def pad(img: np.ndarray, margins: tuple[int, int, int, int], fill: Any, mode: Any) -> np.ndarray:
    left, top, right, bottom = margins
    if mode != "constant":
        return np.pad(img, [(top, bottom), (left, right), (0, 0)][: img.ndim], mode)
    width, height = size(img)
    row = np.empty((left + width + right, *img.shape[2:]), img.dtype)
    row[:] = np.clip(fill, 0, 255) if img.dtype == np.uint8 else fill
    result = np.repeat(row[None], top + height + bottom, 0)
    result[top : top + height, left : left + width] = img
    return result


def crop(img: np.ndarray, top: int, left: int, height: int, width: int) -> np.ndarray:
    return img[top : top + height, left : left + width]


def flip(img: np.ndarray, horizontally: bool) -> np.ndarray:
    return _with_axes_of(img, _cv2().flip(img, int(horizontally)))


def _stretched(img: np.ndarray, pivot: int, factor: float) -> np.ndarray:
    table = ((np.arange(256) - pivot) * factor + pivot).clip(0, 255).astype(np.uint8)
    return _with_axes_of(img, _cv2().LUT(img.astype(np.uint8, copy=False), table))


def adjust_brightness(img: np.ndarray, factor: float) -> np.ndarray:
    return _stretched(img, 0, factor)


def adjust_contrast(img: np.ndarray, factor: float) -> np.ndarray:
    return _stretched(img, _TYPICAL_GRAY, factor)


def adjust_saturation(img: np.ndarray, factor: float) -> np.ndarray:
    if _is_gray(img):
        return img
    cv2, colors = _cv2(), img.astype(np.float32)
    gray = cv2.cvtColor(colors, cv2.COLOR_BGR2GRAY)[..., None]
    return (colors * factor + gray * (1 - factor)).clip(0, 255).astype(img.dtype)


def adjust_hue(img: np.ndarray, factor: float) -> np.ndarray:
    if _is_gray(img):
        return img
    cv2 = _cv2()
    hsv = cv2.cvtColor(img.astype(np.uint8, copy=False), cv2.COLOR_BGR2HSV_FULL)
    hsv[..., 0] += np.uint8(int(factor * 255) % 256)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR_FULL).astype(img.dtype, copy=False)


def to_grayscale(img: np.ndarray, channels: int) -> np.ndarray:
    gray = img if _is_gray(img) else _cv2().cvtColor(img, _cv2().COLOR_RGB2GRAY)
    return np.repeat(gray.reshape(*img.shape[:2], 1), channels, 2)


def affine(img: np.ndarray, motion: Affine, interpolation: str, fill: Any) -> np.ndarray:
    """Paddle turns arrays the other way than its other images, and about their corner."""
    slant_x, slant_y = (math.tan(math.radians(angle)) for angle in motion.shear)
    turn = _cv2().getRotationMatrix2D((0, 0), motion.angle, motion.scale)[:, :2]
    linear = np.array([[1, slant_y], [slant_x, 1]]) @ turn
    center = np.asarray((0, 0) if motion.center is None else motion.center)
    matrix = np.column_stack([linear, center - linear @ center + motion.translate])
    return _with_axes_of(img, _cv2().warpAffine(img, matrix, size(img), **_border(interpolation, fill)))


def rotate(img: np.ndarray, angle: float, expand: bool, center: Pair | None, interpolation: str, fill: Any) -> Any:
    old = new = size(img)
    matrix = _cv2().getRotationMatrix2D((old[0] / 2, old[1] / 2) if center is None else tuple(center), angle, 1)
    if expand:
        new = extent(Affine(-angle, center=center).inverse(*old) @ corners(*old))
        matrix[:, 2] += np.subtract(new, old) / 2
    return _with_axes_of(img, _cv2().warpAffine(img, matrix, new, **_border(interpolation, fill)))


def perspective(img: np.ndarray, sources: Points, targets: Points, interpolation: str, fill: Any) -> np.ndarray:
    matrix = _cv2().getPerspectiveTransform(np.array(sources, np.float32), np.array(targets, np.float32))
    return _with_axes_of(img, _cv2().warpPerspective(img, matrix, size(img), **_border(interpolation, fill)))


def erase(img: np.ndarray, rows: slice, columns: slice, value: Any, inplace: bool) -> np.ndarray:
    result = img if inplace else img.copy()
    np.atleast_3d(result)[rows, columns] = value if img.ndim == 3 or np.ndim(value) != 2 else np.atleast_3d(value)
    return result
