"""What the published image datasets have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import sampan
from sampan.dataset.common import choose
from sampan.io import Dataset
from sampan.utils import try_import
from sampan.vision.image import get_image_backend

Transform = Callable[[Any], Any] | None


class ImageDataset(Dataset):
    """Gives PIL images, or with the "cv2" backend RGB arrays that are cast to the default dtype after the transform."""

    def __init__(self, transform: Transform, backend: str | None) -> None:
        self.backend = choose(self, "backend", backend or get_image_backend(), ("pil", "cv2"))
        self.transform, self.dtype = transform, sampan.get_default_dtype()

    def _prepare(self, image: Any) -> Any:
        if self.backend == "cv2":
            image = np.array(image)
        elif isinstance(image, np.ndarray):
            image = try_import("PIL.Image").fromarray(image.astype(np.uint8))
        if self.transform is not None:
            image = self.transform(image)
        return image.astype(self.dtype) if self.backend == "cv2" else image
