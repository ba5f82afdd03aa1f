"""Layers for sparse tensors."""

from __future__ import annotations

import math
from typing import Any

from sampan._typing import Tensor
from sampan.base.param_attr import ParamAttrLike
from sampan.nn.initializer import Normal
from sampan.nn.layer import norm
from sampan.nn.layer.layers import Layer, describe
from sampan.sparse.nn import functional as F
from sampan.sparse.nn.functional.conv import PerAxis, check_options, convolve
from sampan.sparse.nn.functional.windows import per_axis
from sampan.sparse.tensor import SparseTensor, sparse_argument

__all__ = [
    "BatchNorm",
    "Conv2D",
    "Conv3D",
    "LeakyReLU",
    "MaxPool3D",
    "ReLU",
    "ReLU6",
    "Softmax",
    "SubmConv2D",
    "SubmConv3D",
    "SyncBatchNorm",
]


class _Activation(Layer):
    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def extra_repr(self) -> str:
        return describe(self._name)


class ReLU(_Activation):
    """max(x, 0) of each entry."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x)


class ReLU6(_Activation):
    """Clips each entry to [0, 6]."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu6(x)


class LeakyReLU(_Activation):
    """Multiplies the negative entries by `negative_slope`."""

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__(name)
        self._negative_slope = negative_slope

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self._negative_slope)


class Softmax(_Activation):
    """The softmax of the entries along an axis."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name)
        self._axis = axis

    def forward(self, x: Tensor) -> Tensor:
        return F.softmax(x, self._axis)


def _sites_of(layer: Layer, x: Tensor) -> SparseTensor:
    x = sparse_argument(type(layer).__name__, x)
    if x.ndim < 2:
        raise ValueError(f"sparse.{type(layer).__name__}: x is {list(x.shape)}; it needs sites and channels")
    return x._split_at(x.ndim - 1)._distinct()


class BatchNorm(norm.BatchNorm1D):
    """Normalises each channel, the last axis, over the sites alone."""

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NDHWC",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        if data_format not in ("NHWC", "NDHWC"):
            raise ValueError(f"sparse.BatchNorm: data_format is {data_format!r}; it must be 'NHWC' or 'NDHWC'")
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format, use_global_stats, name)

    def forward(self, input: Tensor) -> Tensor:
        sites = _sites_of(self, input)
        return sites._with(super().forward(sites.values()))


class SyncBatchNorm(norm.SyncBatchNorm):
    """`BatchNorm` over the sites of this process. The channels are the last axis under either kind of format."""

    def forward(self, x: Tensor) -> Tensor:
        sites = _sites_of(self, x)
        return sites._with(super().forward(sites.values()))

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """Replaces each batch norm in a model by a sparse or dense `SyncBatchNorm` with the same parameters."""
        if isinstance(layer, BatchNorm):
            return super().convert_sync_batchnorm(layer)
        if isinstance(layer, norm._BatchNormBase):
            return norm.SyncBatchNorm.convert_sync_batchnorm(layer)
        for name, child in layer._sub_layers.items():
            if child is not None:
                layer._sub_layers[name] = cls.convert_sync_batchnorm(child)
        return layer


class _Conv(Layer):
    def __init__(
        self, op: str, in_channels: int, out_channels: int, kernel_size: PerAxis, stride: PerAxis, padding: Any,
        dilation: PerAxis, groups: int, padding_mode: str, weight_attr: ParamAttrLike, bias_attr: ParamAttrLike,
        data_format: str, backend: str | None = None
    ) -> None:  # fmt: skip
        super().__init__()
        layer, dims = type(self).__name__, int(op[-2])
        check_options(layer, dims, data_format, groups)
        if weight_attr is False:
            raise ValueError(f"sparse.{layer}: weight_attr cannot be False")
        if padding_mode != "zeros":
            raise ValueError(f"sparse.{layer}: padding_mode is {padding_mode!r}; only 'zeros' is supported")
        if backend not in (None, "igemm"):
            raise ValueError(f"sparse.{layer}: backend is {backend!r}; it must be None or 'igemm'")
        self._op, self._in_channels, self._out_channels = op, in_channels, out_channels
        self._kernel_size = per_axis(layer, "kernel_size", kernel_size, dims)
        self._stride, self._dilation = (
            per_axis(layer, "stride", stride, dims),
            per_axis(layer, "dilation", dilation, dims),
        )
        self._padding, self._groups, self._data_format = padding, groups, data_format
        initializer = Normal(0.0, math.sqrt(2 / (math.prod(self._kernel_size) * in_channels or 1)))
        shape = [*self._kernel_size, in_channels, out_channels]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=initializer)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor) -> Tensor:
        return convolve(
            self._op, x, self.weight, self.bias, self._stride, self._padding, self._dilation, 1, self._data_format
        )

    def extra_repr(self) -> str:
        ones = [1] * len(self._stride)
        settings = [("stride", self._stride, ones), ("padding", self._padding, 0), ("dilation", self._dilation, ones)]
        changed = {name: value for name, value, default in settings if value != default}
        rest = describe(None, kernel_size=self._kernel_size, **changed, data_format=self._data_format)
        return f"{self._in_channels}, {self._out_channels}, {rest}"


class Conv2D(_Conv):
    """A convolution of sparse images. The result has a site wherever a window holds one."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: Any = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NHWC",
    ) -> None:
        super().__init__(
            "conv2d", in_channels, out_channels, kernel_size, stride, padding, dilation, groups, padding_mode,
            weight_attr, bias_attr, data_format
        )  # fmt: skip


class Conv3D(_Conv):
    """A convolution of sparse volumes. The result has a site wherever a window holds one."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: Any = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NDHWC",
    ) -> None:
        super().__init__(
            "conv3d", in_channels, out_channels, kernel_size, stride, padding, dilation, groups, padding_mode,
            weight_attr, bias_attr, data_format
        )  # fmt: skip


class SubmConv2D(_Conv):
    """A convolution of sparse images that keeps their sites."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: Any = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        key: str | None = None,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NHWC",
        backend: str | None = None,
    ) -> None:
        super().__init__(
            "subm_conv2d", in_channels, out_channels, kernel_size, stride, padding, dilation, groups, padding_mode,
            weight_attr, bias_attr, data_format, backend
        )  # fmt: skip


class SubmConv3D(_Conv):
    """A convolution of sparse volumes that keeps their sites."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: Any = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        key: str | None = None,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NDHWC",
        backend: str | None = None,
    ) -> None:
        super().__init__(
            "subm_conv3d", in_channels, out_channels, kernel_size, stride, padding, dilation, groups, padding_mode,
            weight_attr, bias_attr, data_format, backend
        )  # fmt: skip


class MaxPool3D(Layer):
    """The largest of each channel among the sites of each window."""

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NDHWC",
        name: str | None = None,
    ) -> None:
        super().__init__()
        if return_mask:
            raise NotImplementedError("sparse.MaxPool3D: return_mask is not supported")
        self.ksize, self.stride, self.padding, self.return_mask = kernel_size, stride, padding, return_mask
        self.ceil_mode, self.data_format, self.name = ceil_mode, data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return F.max_pool3d(x, self.ksize, self.stride, self.padding, self.ceil_mode, self.data_format)

    def extra_repr(self) -> str:
        return describe(None, kernel_size=self.ksize, stride=self.stride, padding=self.padding)
