"""Ways to give a parameter its first value."""

from sampan.nn.initializer.assign import Assign, NumpyArrayInitializer
from sampan.nn.initializer.constant import Constant, ConstantInitializer
from sampan.nn.initializer.initializer import Initializer, calculate_gain, global_initializer, set_global_initializer
from sampan.nn.initializer.kaiming import KaimingNormal, KaimingUniform, MSRAInitializer
from sampan.nn.initializer.normal import Normal, NormalInitializer, TruncatedNormal, TruncatedNormalInitializer
from sampan.nn.initializer.structured import Bilinear, Dirac, Orthogonal
from sampan.nn.initializer.uniform import Uniform, UniformInitializer
from sampan.nn.initializer.xavier import XavierInitializer, XavierNormal, XavierUniform

__all__ = [
    "Assign",
    "Bilinear",
    "Constant",
    "Dirac",
    "KaimingNormal",
    "KaimingUniform",
    "Normal",
    "Orthogonal",
    "TruncatedNormal",
    "Uniform",
    "XavierNormal",
    "XavierUniform",
    "calculate_gain",
    "set_global_initializer",
]
