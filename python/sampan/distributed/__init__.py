"""Of Paddle's distributed training, only what serves one process: `fleet.recompute`."""

from sampan.distributed import fleet
