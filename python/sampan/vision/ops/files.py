"""Files as tensors of bytes."""

from __future__ import annotations

import io
import os

import numpy as np

import sampan
from sampan._C import Tensor
from sampan._errors import explained
from sampan.utils import try_import

_MODES = {"unchanged": None, "gray": "L", "rgb": "RGB"}


def read_file(filename: str | os.PathLike[str], name: str | None = None) -> Tensor:
    """The bytes of a file, as uint8."""
    return sampan.to_tensor(np.fromfile(filename, np.uint8))


@explained
def decode_jpeg(x: Tensor, mode: str = "unchanged", name: str | None = None) -> Tensor:
    """The bytes of a JPEG file as a uint8 image [channels, height, width]. `mode` is unchanged, gray or rgb."""
    if mode not in _MODES:
        raise ValueError(f"mode is {mode!r}; it must be one of {', '.join(_MODES)}")
    if x.dtype != sampan.uint8 or x.ndim != 1:
        raise ValueError(f"x is {x.dtype} {x.shape}; it must be uint8 with one axis")
    try:
        image = try_import("PIL.Image").open(io.BytesIO(x.numpy().tobytes()), formats=["JPEG"])
        pixels = np.asarray(image.convert(_MODES[mode] or ("L" if image.mode == "L" else "RGB")))
    except OSError as error:
        raise ValueError(f"x is not a whole JPEG file ({error})") from error
    return sampan.to_tensor(np.atleast_3d(pixels).transpose(2, 0, 1))
