"""Optimizers, and in `lr` the schedules of their learning rates."""

from sampan.optimizer import lr
from sampan.optimizer.adam import Adam
from sampan.optimizer.adamw import AdamW
from sampan.optimizer.momentum import Momentum
from sampan.optimizer.optimizer import Optimizer
from sampan.optimizer.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Momentum", "Optimizer"]
