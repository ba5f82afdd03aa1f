"""Datasets, samplers and the loader that turns them into batches of tensors."""

from sampan.io.dataloader import *
from sampan.io.dataloader import __all__ as _parts
from sampan.io.reader import DataLoader

__all__ = ["DataLoader"]
__all__ += _parts
