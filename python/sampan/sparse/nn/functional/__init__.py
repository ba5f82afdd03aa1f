"""The functions behind the sparse layers."""

from sampan.sparse.nn.functional.activation import *
from sampan.sparse.nn.functional.conv import *
from sampan.sparse.nn.functional.transformer import *
