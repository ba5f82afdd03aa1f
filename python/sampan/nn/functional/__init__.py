"""The computations behind the layers, as functions."""

from sampan.nn.functional.activation import *
from sampan.nn.functional.conv import *
from sampan.nn.functional.distance import *
from sampan.nn.functional.loss import *
from sampan.nn.functional.norm import *
from sampan.nn.functional.pooling import *
from sampan.nn.functional.vision import *
