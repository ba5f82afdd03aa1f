"""Paddle's fused layers."""

from sampan.incubate.nn import functional
from sampan.incubate.nn.layer.fused_dropout_add import *
from sampan.incubate.nn.layer.fused_linear import *
from sampan.incubate.nn.layer.fused_transformer import *
