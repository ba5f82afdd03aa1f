"""Operations for computer vision."""

from sampan.vision import ops

__all__ = ["ops"]
