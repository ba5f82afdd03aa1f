"""What Paddle offers without a promise that it stays."""

from sampan.incubate import autograd, optimizer
from sampan.incubate.optimizer import LookAhead, ModelAverage

__all__ = ["LookAhead", "ModelAverage"]
