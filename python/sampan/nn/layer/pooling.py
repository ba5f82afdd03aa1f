"""Pooling layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan._C import Tensor
from sampan._decorators import keywords
from sampan.nn import functional as F
from sampan.nn.layer.layers import Layer, attribute_alias, describe

__all__ = [
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool2D",
    "AdaptiveAvgPool3D",
    "AdaptiveMaxPool1D",
    "AdaptiveMaxPool2D",
    "AdaptiveMaxPool3D",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "FractionalMaxPool2D",
    "FractionalMaxPool3D",
    "LPPool1D",
    "LPPool2D",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
]

Sizes = int | Sequence[int]


class _Pool(Layer):
    kernel_size = attribute_alias("ksize")

    def __init__(
        self, kernel_size: Sizes, stride: Sizes | None, padding: Any, ceil_mode: bool, name: str | None
    ) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding, self.ceil_mode, self.name = kernel_size, stride, padding, ceil_mode, name

    def extra_repr(self) -> str:
        return describe(kernel_size=self.ksize, stride=self.stride, padding=self.padding)


class AvgPool1D(_Pool):
    """Averages windows of sequences. If `exclusive`, padding does not count."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Any = 0,
        exclusive: bool = True,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.exclusive = exclusive

    def forward(self, x: Tensor) -> Tensor:
        return F.avg_pool1d(x, self.ksize, self.stride, self.padding, self.exclusive, self.ceil_mode)


class MaxPool1D(_Pool):
    """Takes the largest value in windows of sequences, and with `return_mask` its position too."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.return_mask = return_mask

    def forward(self, input: Tensor) -> Any:
        return F.max_pool1d(input, self.ksize, self.stride, self.padding, self.return_mask, self.ceil_mode)


class AdaptiveAvgPool1D(Layer):
    """Averages sequences down to `output_size`."""

    def __init__(self, output_size: int, name: str | None = None) -> None:
        super().__init__()
        self.output_size, self.name = output_size, name

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool1d(input, self.output_size)

    def extra_repr(self) -> str:
        return describe(output_size=self.output_size)


class AdaptiveMaxPool1D(Layer):
    """Takes maxima of sequences down to `output_size`."""

    return_indices = attribute_alias("return_mask")

    @keywords(return_mask="return_indices")
    def __init__(self, output_size: int, return_mask: bool = False, name: str | None = None) -> None:
        super().__init__()
        self.output_size, self.return_mask, self.name = output_size, return_mask, name

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool1d(input, self.output_size, self.return_mask)

    def extra_repr(self) -> str:
        return describe(output_size=self.output_size, return_mask=self.return_mask)


class AvgPool2D(_Pool):
    """Averages windows of images. If `exclusive`, padding does not count."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.exclusive, self.divisor, self.data_format = exclusive, divisor_override, data_format

    def forward(self, x: Tensor) -> Tensor:
        return F.avg_pool2d(
            x, self.ksize, self.stride, self.padding, self.ceil_mode, self.exclusive, self.divisor, self.data_format
        )


class MaxPool2D(_Pool):
    """Takes the largest value in windows of images, and with `return_mask` its position too."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.return_mask, self.data_format = return_mask, data_format

    def forward(self, x: Tensor) -> Any:
        return F.max_pool2d(
            x, self.ksize, self.stride, self.padding, self.return_mask, self.ceil_mode, self.data_format
        )


class AdaptiveAvgPool2D(Layer):
    """Averages images down to `output_size`, in which None keeps an axis as it is."""

    output_size = attribute_alias("_output_size")

    def __init__(self, output_size: Any, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__()
        self._output_size, self._data_format, self._name = output_size, data_format, name

    @keywords(x="input")
    def forward(self, x: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(x, self._output_size, self._data_format)

    def extra_repr(self) -> str:
        return describe(output_size=self._output_size)


class AdaptiveMaxPool2D(Layer):
    """Takes maxima of images down to `output_size`, in which None keeps an axis as it is."""

    return_indices = attribute_alias("_return_mask")

    @keywords(return_mask="return_indices")
    def __init__(self, output_size: Any, return_mask: bool = False, name: str | None = None) -> None:
        super().__init__()
        self._output_size, self._return_mask, self._name = output_size, return_mask, name

    @keywords(x="input")
    def forward(self, x: Tensor) -> Any:
        return F.adaptive_max_pool2d(x, self._output_size, self._return_mask)

    def extra_repr(self) -> str:
        return describe(output_size=self._output_size, return_mask=self._return_mask)


class AvgPool3D(_Pool):
    """Averages windows of volumes. If `exclusive`, padding does not count."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.exclusive, self.divisor, self.data_format = exclusive, divisor_override, data_format

    def forward(self, x: Tensor) -> Tensor:
        return F.avg_pool3d(
            x, self.ksize, self.stride, self.padding, self.ceil_mode, self.exclusive, self.divisor, self.data_format
        )


class MaxPool3D(_Pool):
    """Takes the largest value in windows of volumes, and with `return_mask` its position too."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.return_mask, self.data_format = return_mask, data_format

    def forward(self, x: Tensor) -> Any:
        return F.max_pool3d(
            x, self.ksize, self.stride, self.padding, self.return_mask, self.ceil_mode, self.data_format
        )


class AdaptiveAvgPool3D(Layer):
    """Averages volumes down to `output_size`, in which None keeps an axis as it is."""

    output_size = attribute_alias("_output_size")

    def __init__(self, output_size: Any, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__()
        self._output_size, self._data_format, self._name = output_size, data_format, name

    @keywords(x="input")
    def forward(self, x: Tensor) -> Tensor:
        return F.adaptive_avg_pool3d(x, self._output_size, self._data_format)

    def extra_repr(self) -> str:
        return describe(output_size=self._output_size)


class AdaptiveMaxPool3D(Layer):
    """Takes maxima of volumes down to `output_size`, in which None keeps an axis as it is."""

    return_indices = attribute_alias("_return_mask")

    @keywords(return_mask="return_indices")
    def __init__(self, output_size: Any, return_mask: bool = False, name: str | None = None) -> None:
        super().__init__()
        self._output_size, self._return_mask, self._name = output_size, return_mask, name

    @keywords(x="input")
    def forward(self, x: Tensor) -> Any:
        return F.adaptive_max_pool3d(x, self._output_size, self._return_mask)

    def extra_repr(self) -> str:
        return describe(output_size=self._output_size, return_mask=self._return_mask)


class _LPPool(_Pool):
    def __init__(
        self,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.norm_type, self.data_format = float(norm_type), data_format

    def extra_repr(self) -> str:
        return f"norm_type={self.norm_type}, {super().extra_repr()}"


class LPPool1D(_LPPool):
    """`functional.lp_pool1d` as a layer."""

    @keywords(x="input")
    def forward(self, x: Tensor) -> Tensor:
        return F.lp_pool1d(x, self.norm_type, self.ksize, self.stride, self.padding, self.ceil_mode, self.data_format)


class LPPool2D(_LPPool):
    """`functional.lp_pool2d` as a layer."""

    def __init__(
        self,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(norm_type, kernel_size, stride, padding, ceil_mode, data_format, name)

    @keywords(x="input")
    def forward(self, x: Tensor) -> Tensor:
        return F.lp_pool2d(x, self.norm_type, self.ksize, self.stride, self.padding, self.ceil_mode, self.data_format)


class _FractionalMaxPool(Layer):
    def __init__(
        self,
        output_size: Any,
        kernel_size: Sizes | None = None,
        random_u: float | None = None,
        return_mask: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._output_size, self._kernel_size, self._random_u = output_size, kernel_size, random_u
        self._return_mask, self._name = return_mask, name

    def extra_repr(self) -> str:
        return describe(output_size=self._output_size, return_mask=self._return_mask)


class FractionalMaxPool2D(_FractionalMaxPool):
    """`functional.fractional_max_pool2d` as a layer."""

    def forward(self, x: Tensor) -> Any:
        return F.fractional_max_pool2d(x, self._output_size, self._kernel_size, self._random_u, self._return_mask)


class FractionalMaxPool3D(_FractionalMaxPool):
    """`functional.fractional_max_pool3d` as a layer."""

    def forward(self, x: Tensor) -> Any:
        return F.fractional_max_pool3d(x, self._output_size, self._kernel_size, self._random_u, self._return_mask)
