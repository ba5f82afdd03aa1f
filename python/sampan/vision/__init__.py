"""Models, datasets, transforms and operations for computer vision."""

from sampan.vision import datasets, models, ops, transforms
from sampan.vision.datasets import *
from sampan.vision.image import get_image_backend, image_load, set_image_backend
from sampan.vision.models import *
from sampan.vision.transforms import *

__all__ = ["get_image_backend", "image_load", "set_image_backend"]
