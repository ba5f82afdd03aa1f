"""Layers, the functions behind them, initializers and gradient clipping."""

from sampan.nn import attention, clip, decode, functional, init, initializer, layer, utils
from sampan.nn.clip import *
from sampan.nn.decode import *
from sampan.nn.layer import loss
from sampan.nn.layer.activation import *
from sampan.nn.layer.class_loss import *
from sampan.nn.layer.common import *
from sampan.nn.layer.container import *
from sampan.nn.layer.conv import *
from sampan.nn.layer.distance import *
from sampan.nn.layer.layers import *
from sampan.nn.layer.loss import *
from sampan.nn.layer.norm import *
from sampan.nn.layer.padding import *
from sampan.nn.layer.patches import *
from sampan.nn.layer.pooling import *
from sampan.nn.layer.rnn import *
from sampan.nn.layer.spectral_norm import *
from sampan.nn.layer.transformer import *
from sampan.nn.layer.vision import *
from sampan.nn.parameter import Parameter
from sampan.nn.utils import spectral_norm

# PyTorch's spellings, which Paddle also has.
Module, ModuleList, ModuleDict = Layer, LayerList, LayerDict
Conv1d, Conv2d, Conv3d = Conv1D, Conv2D, Conv3D
AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d = AdaptiveAvgPool1D, AdaptiveAvgPool2D, AdaptiveAvgPool3D
AdaptiveMaxPool1d, AdaptiveMaxPool2d, AdaptiveMaxPool3d = AdaptiveMaxPool1D, AdaptiveMaxPool2D, AdaptiveMaxPool3D
UpsamplingBilinear2d, UpsamplingNearest2d = UpsamplingBilinear2D, UpsamplingNearest2D
ZeroPad1d, ZeroPad2d, ZeroPad3d = ZeroPad1D, ZeroPad2D, ZeroPad3D
CircularPad1d, CircularPad2d, CircularPad3d = CircularPad1D, CircularPad2D, CircularPad3D
ConstantPad1d, ConstantPad2d, ConstantPad3d = ConstantPad1D, ConstantPad2D, ConstantPad3D
ReflectionPad1d, ReflectionPad2d, ReflectionPad3d = ReflectionPad1D, ReflectionPad2D, ReflectionPad3D
ReplicationPad1d, ReplicationPad2d, ReplicationPad3d = ReplicationPad1D, ReplicationPad2D, ReplicationPad3D
MaxUnpool1d, MaxUnpool2d, MaxUnpool3d = MaxUnPool1D, MaxUnPool2D, MaxUnPool3D
LPPool1d, LPPool2d = LPPool1D, LPPool2D
HuberLoss, SiLU = SmoothL1Loss, Silu

__all__ = [name for name, value in globals().items() if callable(value)]
