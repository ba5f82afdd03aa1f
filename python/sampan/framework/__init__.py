"""Dtypes, places and modes: what tensors are described with."""

from sampan.framework.dtypes import finfo, get_default_dtype, iinfo, set_default_dtype
from sampan.framework.mode import disable_static, in_dynamic_mode
from sampan.framework.places import CPUPlace, CUDAPinnedPlace, CUDAPlace, CustomPlace, XPUPlace
