"""Optimizers that wrap another or average its results, and minimisers of plain functions."""

from sampan.incubate.optimizer import functional
from sampan.incubate.optimizer.lookahead import LookAhead
from sampan.incubate.optimizer.modelaverage import ModelAverage
from sampan.optimizer import LBFGS

__all__ = ["LBFGS"]
