"""Trading time for memory in the backward pass."""

from sampan.distributed.fleet.recompute.recompute import recompute, recompute_sequential
