"""What Paddle offers without a promise that it stays."""

from sampan.incubate import asp, autograd, autotune, jit, nn, optimizer
from sampan.incubate.jit import inference
from sampan.incubate.operators import identity_loss, softmax_mask_fuse, softmax_mask_fuse_upper_triangle
from sampan.incubate.optimizer import LookAhead, ModelAverage

__all__ = [
    "LookAhead",
    "ModelAverage",
    "identity_loss",
    "inference",
    "softmax_mask_fuse",
    "softmax_mask_fuse_upper_triangle",
]
