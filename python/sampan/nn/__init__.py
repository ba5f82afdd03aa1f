"""Layers, the functions behind them, initializers and gradient clipping."""

from sampan.nn import clip, functional, initializer, layer, utils
from sampan.nn.clip import *
from sampan.nn.layer import loss
from sampan.nn.layer.activation import *
from sampan.nn.layer.common import *
from sampan.nn.layer.container import *
from sampan.nn.layer.conv import *
from sampan.nn.layer.distance import *
from sampan.nn.layer.layers import *
from sampan.nn.layer.loss import *
from sampan.nn.layer.norm import *
from sampan.nn.layer.pooling import *
from sampan.nn.layer.transformer import *
from sampan.nn.layer.vision import *
from sampan.nn.parameter import Parameter

# PyTorch's spellings, which Paddle also has.
Module, ModuleList, ModuleDict = Layer, LayerList, LayerDict
Conv1d, Conv2d, Conv3d = Conv1D, Conv2D, Conv3D
AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d = AdaptiveAvgPool1D, AdaptiveAvgPool2D, AdaptiveAvgPool3D
AdaptiveMaxPool1d, AdaptiveMaxPool2d, AdaptiveMaxPool3d = AdaptiveMaxPool1D, AdaptiveMaxPool2D, AdaptiveMaxPool3D
UpsamplingBilinear2d, UpsamplingNearest2d = UpsamplingBilinear2D, UpsamplingNearest2D
ZeroPad1d, ZeroPad2d, ZeroPad3d = ZeroPad1D, ZeroPad2D, ZeroPad3D
HuberLoss, SiLU = SmoothL1Loss, Silu

__all__ = [name for name, value in globals().items() if isinstance(value, type)]
