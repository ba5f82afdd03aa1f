"""Names that programs import from `paddle.base.framework`."""

from sampan.nn.parameter import EagerParamBase

__all__ = ["EagerParamBase"]
