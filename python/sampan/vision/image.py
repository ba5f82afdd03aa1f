"""Reading image files, as PIL images, OpenCV's arrays or tensors."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

import sampan
from sampan.utils import try_import

_BACKENDS = ("pil", "cv2", "tensor")
_backend = "pil"


def _checked(operation: str, backend: str) -> str:
    if backend not in _BACKENDS:
        raise ValueError(f"{operation}: backend is {backend!r}; it must be one of {', '.join(_BACKENDS)}")
    return backend


def set_image_backend(backend: str) -> None:
    """Sets the kind of image that `image_load` and the datasets give: "pil", "cv2" or "tensor"."""
    global _backend
    _backend = _checked("set_image_backend", backend)


def get_image_backend() -> str:
    """The kind of image that `image_load` and the datasets give."""
    return _backend


def image_load(path: str | os.PathLike[str], backend: str | None = None) -> Any:
    """A file as a PIL image, a BGR array [height, width, 3], or an RGB tensor of bytes [3, height, width]."""
    backend = _checked("image_load", backend or _backend)
    if backend == "cv2":
        cv2, data = try_import("cv2"), np.fromfile(path, np.uint8)
        if not data.size or (image := cv2.imdecode(data, cv2.IMREAD_COLOR)) is None:
            raise ValueError(f"image_load: {path} is not an image that OpenCV can read")
        return image
    image = try_import("PIL.Image").open(path)
    return image if backend == "pil" else sampan.to_tensor(np.asarray(image.convert("RGB")).transpose(2, 0, 1))
