"""Layers for sparse tensors."""

from sampan.sparse.nn import functional
from sampan.sparse.nn.layer import *
