"""The cache that the datasets of `vision`, `text` and `audio` share."""

from sampan.dataset import common

__all__ = ["common"]
