"""Paddle's fused functions, as compositions of ordinary ops: so they run on any device and have every derivative."""

from sampan.incubate.nn.functional import fp8
from sampan.incubate.nn.functional.attention import *
from sampan.incubate.nn.functional.fp8 import *
from sampan.incubate.nn.functional.fused_transformer import *
from sampan.incubate.nn.functional.gradients import *
from sampan.incubate.nn.functional.linear import *
from sampan.incubate.nn.functional.moe import *
from sampan.incubate.nn.functional.norm import *
from sampan.incubate.nn.functional.rotary import *
