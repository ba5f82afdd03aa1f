"""Classes at the paths where Paddle defines them."""

from sampan.base import dygraph, framework, param_attr
from sampan.base.param_attr import ParamAttr
from sampan.framework.flags import get_flags, set_flags
from sampan.utils import unique_name
