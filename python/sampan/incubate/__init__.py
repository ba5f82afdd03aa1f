"""What Paddle offers without a promise that it stays."""

from sampan.incubate import asp, autograd, autotune, jit, nn, optimizer
from sampan.incubate.graph import *
from sampan.incubate.jit import inference
from sampan.incubate.operators import identity_loss, softmax_mask_fuse, softmax_mask_fuse_upper_triangle
from sampan.incubate.optimizer import LookAhead, ModelAverage

__all__ = [
    "LookAhead",
    "ModelAverage",
    "graph_khop_sampler",
    "graph_reindex",
    "graph_sample_neighbors",
    "graph_send_recv",
    "identity_loss",
    "inference",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_sum",
    "softmax_mask_fuse",
    "softmax_mask_fuse_upper_triangle",
]
