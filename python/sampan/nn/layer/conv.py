"""Convolution layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import sampan
from sampan._C import Tensor
from sampan._decorators import keywords
from sampan.base.param_attr import ParamAttrLike
from sampan.nn import functional as F
from sampan.nn.initializer import Normal
from sampan.nn.layer.layers import Layer, describe

__all__ = ["Conv1D", "Conv1DTranspose", "Conv2D", "Conv2DTranspose", "Conv3D", "Conv3DTranspose"]

Sizes = int | Sequence[int]

_DATA_FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Layer):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        transposed: bool,
        dims: int,
        stride: Sizes = 1,
        padding: Any = 0,
        padding_mode: str = "zeros",
        output_padding: Any = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        layer = type(self).__name__
        if weight_attr is False:
            raise ValueError(f"{layer}: weight_attr cannot be False")
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{layer}: groups ({groups}) must divide in_channels ({in_channels}) and out_channels ({out_channels})"
            )
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"{layer}: padding_mode is {padding_mode!r}; expected one of {_PADDING_MODES}")
        if data_format not in _DATA_FORMATS[dims]:
            raise ValueError(f"{layer}: data_format is {data_format!r}; expected one of {_DATA_FORMATS[dims]}")
        self._dtype = dtype or sampan.get_default_dtype()
        self._in_channels, self._out_channels, self._groups = in_channels, out_channels, groups
        self._kernel_size = self._per_axis(kernel_size, dims, "kernel_size")
        self._stride = self._per_axis(stride, dims, "stride")
        self._dilation = self._per_axis(dilation, dims, "dilation")
        self._padding, self._padding_mode, self.output_padding = padding, padding_mode, output_padding
        self._param_attr, self._bias_attr = weight_attr, bias_attr
        self._data_format = data_format
        self._channel_dim = 1 if data_format[1] == "C" else dims + 1
        if padding_mode != "zeros":
            sides = self._per_axis(padding, dims, f"with padding_mode {padding_mode!r}, padding", least=0)
            self._reversed_padding_repeated_twice = [size for size in reversed(sides) for _ in range(2)]

        if transposed:
            shape, initializer = [in_channels, out_channels // groups], None
        else:
            # Paddle counts all input channels here, whatever the groups.
            fan_in = math.prod(self._kernel_size) * in_channels
            shape, initializer = [out_channels, in_channels // groups], Normal(0.0, math.sqrt(2 / (fan_in or 1)))
        self.weight = self.create_parameter(shape + self._kernel_size, weight_attr, dtype, False, initializer, device)
        self.bias = self.create_parameter([out_channels], bias_attr, dtype, True, None, device)

    def _per_axis(self, value: Any, dims: int, what: str, least: int = 1) -> list[int]:
        sizes = list(value) if hasattr(value, "__len__") else [value] * dims
        if len(sizes) != dims or not all(hasattr(size, "__index__") and size >= least for size in sizes):
            raise ValueError(f"{type(self).__name__}: {what} is {value!r}; expected 1 or {dims} integers from {least}")
        return [int(size) for size in sizes]

    def _convolve(self, convolution: Any, x: Tensor) -> Tensor:
        padding = self._padding
        if self._padding_mode != "zeros":
            x = F.pad(x, self._reversed_padding_repeated_twice, self._padding_mode, data_format=self._data_format)
            padding = 0
        return convolution(
            x, self.weight, self.bias, self._stride, padding, self._dilation, self._groups, self._data_format
        )

    def _convolve_transposed(self, convolution: Any, x: Tensor, output_size: Any) -> Tensor:
        return convolution(
            x,
            self.weight,
            self.bias,
            self._stride,
            self._padding,
            self.output_padding if output_size is None else 0,
            dilation=self._dilation,
            groups=self._groups,
            output_size=output_size,
            data_format=self._data_format,
        )

    def extra_repr(self) -> str:
        ones = [1] * len(self._kernel_size)
        settings_and_defaults: dict[str, tuple[Any, Any]] = {
            "kernel_size": (self._kernel_size, None),
            "stride": (self._stride, ones),
            "padding": (self._padding, 0),
            "padding_mode": (self._padding_mode, "zeros"),
            "output_padding": (self.output_padding, 0),
            "dilation": (self._dilation, ones),
            "groups": (self._groups, 1),
            "data_format": (self._data_format, None),
        }
        changed = {key: value for key, (value, default) in settings_and_defaults.items() if value != default}
        return f"{self._in_channels}, {self._out_channels}, {describe(**changed)}"


class Conv1D(_ConvNd):
    """Convolves sequences with a weight of shape `[out_channels, in_channels / groups, *kernel_size]`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Any = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCL",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, False, 1, stride, padding, padding_mode, 0, dilation, groups,
            weight_attr, bias_attr if bias else False, data_format, device, dtype
        )  # fmt: skip

    @keywords(x="input")
    def forward(self, x: Tensor) -> Tensor:
        return self._convolve(F.conv1d, x)


class Conv1DTranspose(_ConvNd):
    """The transpose of `Conv1D`, with a weight of shape `[in_channels, out_channels / groups, *kernel_size]`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Sizes = 1,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCL",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, True, 1, stride, padding, "zeros", output_padding, dilation, groups,
            weight_attr, bias_attr, data_format
        )  # fmt: skip

    def forward(self, x: Tensor, output_size: Any = None) -> Tensor:
        return self._convolve_transposed(F.conv1d_transpose, x, output_size)


class Conv2D(_ConvNd):
    """Convolves images with a weight of shape `[out_channels, in_channels / groups, *kernel_size]`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Any = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, False, 2, stride, padding, padding_mode, 0, dilation, groups,
            weight_attr, bias_attr if bias else False, data_format, device, dtype
        )  # fmt: skip

    @keywords(x="input")
    def forward(self, x: Tensor) -> Tensor:
        return self._convolve(F.conv2d, x)


class Conv2DTranspose(_ConvNd):
    """The transpose of `Conv2D`, with a weight of shape `[in_channels, out_channels / groups, *kernel_size]`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, True, 2, stride, padding, "zeros", output_padding, dilation, groups,
            weight_attr, bias_attr, data_format
        )  # fmt: skip

    def forward(self, x: Tensor, output_size: Any = None) -> Tensor:
        return self._convolve_transposed(F.conv2d_transpose, x, output_size)


class Conv3D(_ConvNd):
    """Convolves volumes with a weight of shape `[out_channels, in_channels / groups, *kernel_size]`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Any = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCDHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, False, 3, stride, padding, padding_mode, 0, dilation, groups,
            weight_attr, bias_attr if bias else False, data_format, device, dtype
        )  # fmt: skip

    @keywords(x="input")
    def forward(self, x: Tensor) -> Tensor:
        return self._convolve(F.conv3d, x)


class Conv3DTranspose(_ConvNd):
    """The transpose of `Conv3D`, with a weight of shape `[in_channels, out_channels / groups, *kernel_size]`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCDHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, True, 3, stride, padding, "zeros", output_padding, dilation, groups,
            weight_attr, bias_attr, data_format
        )  # fmt: skip

    def forward(self, x: Tensor, output_size: Any = None) -> Tensor:
        return self._convolve_transposed(F.conv3d_transpose, x, output_size)
