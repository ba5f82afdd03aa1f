"""Structured sparsity: n zeros in every m weights, kept through training."""

from sampan.incubate.asp.pruning import *
from sampan.incubate.asp.utils import *
