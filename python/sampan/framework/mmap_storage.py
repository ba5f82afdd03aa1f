"""Tensors read from a file in place."""

from __future__ import annotations

import os

import numpy as np

from sampan import _C
from sampan._typing import DTypeLike, Tensor
from sampan.framework import dtypes


class MmapStorage:
    """The first `nbytes` of a file, which are read as they are needed."""

    def __init__(self, filename: str | os.PathLike[str], nbytes: int) -> None:
        if not 0 <= nbytes <= (size := os.path.getsize(filename)):
            raise ValueError(f"MmapStorage: {filename} has {size} bytes, not {nbytes}")
        self._bytes = np.memmap(filename, "uint8", "r", shape=nbytes) if nbytes else np.empty(0, "uint8")

    def get_slice(self, dtype: DTypeLike = "uint8", start: int = 0, stop: int = -1, step: int = 1) -> Tensor:
        """A vector of `stop - start` elements, copied from byte `start` on. A `stop` of -1 takes all that are left."""
        dtype = dtypes.to_dtype(dtype)
        size = dtypes.item_size(dtype)
        count = (len(self._bytes) - start) // size if stop == -1 else stop - start
        if step != 1 or min(start, count) < 0 or start + count * size > len(self._bytes):
            raise ValueError(
                f"get_slice: {start}:{stop}:{step} must have step 1 and lie within {len(self._bytes)} bytes"
            )
        raw = _C.from_numpy(np.asarray(self._bytes[start : start + count * size]), dtypes.uint8)
        return raw != 0 if dtype is dtypes.bool_ else _C.bitcast(raw, dtype)
