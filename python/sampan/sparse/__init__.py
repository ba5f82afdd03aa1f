"""Tensors that store only some elements, as coordinates (COO) or compressed rows (CSR)."""

from sampan.sparse import nn
from sampan.sparse.binary import *
from sampan.sparse.creation import *
from sampan.sparse.manipulation import *
from sampan.sparse.matrix import *
from sampan.sparse.unary import *
