"""The public path of `recompute`."""

from sampan.distributed.fleet.recompute import recompute

__all__ = ["recompute"]
