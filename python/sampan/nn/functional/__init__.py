"""The computations behind the layers, as functions."""

from sampan.nn.functional.conv import *
from sampan.nn.functional.distance import *
from sampan.nn.functional.loss import *
