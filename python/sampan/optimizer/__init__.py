"""Optimizers, and in `lr` the schedules of their learning rates."""

from sampan.optimizer import lr
from sampan.optimizer.adadelta import Adadelta
from sampan.optimizer.adagrad import Adagrad
from sampan.optimizer.adam import Adam
from sampan.optimizer.adamax import Adamax
from sampan.optimizer.adamw import AdamW
from sampan.optimizer.asgd import ASGD
from sampan.optimizer.lamb import Lamb
from sampan.optimizer.lbfgs import LBFGS
from sampan.optimizer.momentum import Momentum
from sampan.optimizer.nadam import NAdam
from sampan.optimizer.optimizer import Optimizer
from sampan.optimizer.radam import RAdam
from sampan.optimizer.rmsprop import RMSProp
from sampan.optimizer.rprop import Rprop
from sampan.optimizer.sgd import SGD

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lamb",
    "Momentum",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSProp",
    "Rprop",
]
