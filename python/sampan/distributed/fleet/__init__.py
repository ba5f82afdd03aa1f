"""Recomputation, at the paths where Paddle has it."""

from sampan.distributed.fleet import utils
from sampan.distributed.fleet.recompute import recompute, recompute_sequential
