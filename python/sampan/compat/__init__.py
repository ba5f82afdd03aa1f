"""PyTorch's forms of the functions and layers that have the same names in Paddle, but other arguments or results."""

from sampan.compat import nn, proxy
from sampan.compat.functions import *
from sampan.compat.functions import MedianRetType, MinMaxRetType, SlogdetResult, SortRetType
from sampan.compat.functions import __all__ as __all__
from sampan.compat.proxy import (
    disable_torch_proxy,
    enable_torch_proxy,
    extend_torch_proxy_blocked_modules,
    use_torch_proxy_guard,
)

enable_compat, disable_compat = enable_torch_proxy, disable_torch_proxy
