"""The computations behind the layers, as functions."""

from sampan.nn.functional.activation import *
from sampan.nn.functional.attention import *
from sampan.nn.functional.class_loss import *
from sampan.nn.functional.conv import *
from sampan.nn.functional.cross_entropy import *
from sampan.nn.functional.distance import *
from sampan.nn.functional.dropout import *
from sampan.nn.functional.experts import *
from sampan.nn.functional.flash_attention import *
from sampan.nn.functional.input import *
from sampan.nn.functional.layer_norm import *
from sampan.nn.functional.linear import *
from sampan.nn.functional.loss import *
from sampan.nn.functional.norm import *
from sampan.nn.functional.norm_pooling import *
from sampan.nn.functional.padding import *
from sampan.nn.functional.patches import *
from sampan.nn.functional.pooling import *
from sampan.nn.functional.sequence import *
from sampan.nn.functional.softmax import *
from sampan.nn.functional.vision import *
from sampan.tensor import diag_embed, pdist

logsigmoid = log_sigmoid

__all__ = [name for name, value in globals().items() if callable(value)]
