"""Layers that lay windows out as columns, add them back, or undo a pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan._C import Tensor
from sampan._decorators import keywords
from sampan.nn import functional as F
from sampan.nn.functional.patches import singular_names
from sampan.nn.layer.layers import Layer, attribute_alias, describe

__all__ = ["Fold", "MaxUnPool1D", "MaxUnPool2D", "MaxUnPool3D", "Unfold"]

Sizes = int | Sequence[int]


class _Windows(Layer):
    def __init__(
        self,
        kernel_sizes: Sizes,
        dilations: Sizes = 1,
        paddings: Sizes = 0,
        strides: Sizes = 1,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.kernel_sizes, self.dilations, self.paddings, self.strides = kernel_sizes, dilations, paddings, strides
        self.name = name

    def extra_repr(self) -> str:
        return describe(
            self.name,
            kernel_size=self.kernel_sizes,
            dilation=self.dilations,
            padding=self.paddings,
            stride=self.strides,
        )


class Unfold(_Windows):
    """`functional.unfold` as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_sizes, self.strides, self.paddings, self.dilations)


class Fold(_Windows):
    """`functional.fold` as a layer."""

    output_size = attribute_alias("output_sizes")
    kernel_size = attribute_alias("kernel_sizes")
    dilation = attribute_alias("dilations")
    padding = attribute_alias("paddings")
    stride = attribute_alias("strides")

    @singular_names
    def __init__(
        self,
        output_sizes: Sizes,
        kernel_sizes: Sizes,
        dilations: Sizes = 1,
        paddings: Sizes = 0,
        strides: Sizes = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_sizes, dilations, paddings, strides, name)
        self.output_sizes = output_sizes

    def forward(self, input: Tensor) -> Tensor:
        return F.fold(input, self.output_sizes, self.kernel_sizes, self.strides, self.paddings, self.dilations)


class _MaxUnPool(Layer):
    _function: Any

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        data_format: str = "NCL",
        output_size: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.data_format, self.output_size, self.name = data_format, output_size, name

    @keywords(x="input")
    def forward(self, x: Tensor, indices: Tensor, output_size: Any = None) -> Any:
        size = self.output_size if output_size is None else output_size
        return self._function(x, indices, self.ksize, self.stride, self.padding, self.data_format, size)

    def extra_repr(self) -> str:
        return describe(output_size=self.output_size)


class MaxUnPool1D(_MaxUnPool):
    """`functional.max_unpool1d` as a layer."""

    _function = staticmethod(F.max_unpool1d)


class MaxUnPool2D(_MaxUnPool):
    """`functional.max_unpool2d` as a layer."""

    _function = staticmethod(F.max_unpool2d)

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        data_format: str = "NCHW",
        output_size: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, data_format, output_size, name)


class MaxUnPool3D(_MaxUnPool):
    """`functional.max_unpool3d` as a layer."""

    _function = staticmethod(F.max_unpool3d)

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        data_format: str = "NCDHW",
        output_size: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, data_format, output_size, name)
