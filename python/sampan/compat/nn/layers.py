"""Simple layers with PyTorch's arguments."""

from __future__ import annotations

from typing import Any

from sampan import _C
from sampan._typing import DTypeLike, PlaceLike, Tensor
from sampan.compat.nn import functional
from sampan.nn import Layer
from sampan.nn import functional as F
from sampan.nn.initializer import Constant, Uniform


class _AvgPool(Layer):
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, kernel_size if stride is None else stride, padding
        self.ceil_mode, self.count_include_pad, self.divisor_override = ceil_mode, count_include_pad, divisor_override

    def _pool(self, function: Any, x: Tensor, **options: Any) -> Tensor:
        exclusive = not self.count_include_pad
        return function(
            x, self.kernel_size, self.stride, self.padding, ceil_mode=self.ceil_mode, exclusive=exclusive, **options
        )

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class AvgPool1D(_AvgPool):
    """The mean of each window of sequences, by default counting the padding."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)

    def forward(self, input: Tensor) -> Tensor:
        return self._pool(F.avg_pool1d, input)


class AvgPool2D(_AvgPool):
    """The mean of each window of images, by default counting the padding."""

    def forward(self, input: Tensor) -> Tensor:
        return self._pool(F.avg_pool2d, input, divisor_override=self.divisor_override)


class AvgPool3D(_AvgPool):
    """The mean of each window of volumes, by default counting the padding."""

    def forward(self, input: Tensor) -> Tensor:
        return self._pool(F.avg_pool3d, input, divisor_override=self.divisor_override)


class Linear(Layer):
    """`input @ weight.T + bias`, where `weight` is [out_features, in_features]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self._dtype = dtype or _C.default_dtype().name.lower()
        self._initializer = Uniform(-(in_features**-0.5), in_features**-0.5) if in_features else Constant(0.0)
        options: Any = {"dtype": self._dtype, "default_initializer": self._initializer, "device": device}
        self.weight = self.create_parameter([out_features, in_features], **options)
        self.bias = self.create_parameter([out_features], is_bias=True, **options) if bias else None

    def reset_parameters(self) -> None:
        """Draw the parameters anew, evenly within 1 / sqrt(in_features) of 0."""
        for parameter in self.parameters():
            self._initializer(parameter)

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"


class Softmax(Layer):
    """`functional.softmax` as a layer."""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        return functional.softmax(input, self.dim)

    def extra_repr(self) -> str:
        return f"dim={self.dim}"


class Unfold(Layer):
    """`functional.unfold` as a layer."""

    def __init__(self, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> None:
        super().__init__()
        self.kernel_sizes, self.dilations, self.paddings, self.strides = kernel_size, dilation, padding, stride

    def forward(self, input: Tensor) -> Tensor:
        return functional.unfold(input, self.kernel_sizes, self.dilations, self.paddings, self.strides)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_sizes}, stride={self.strides}, padding={self.paddings}"
