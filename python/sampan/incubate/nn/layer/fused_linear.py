"""A linear layer whose weight may be stored transposed."""

from __future__ import annotations

from typing import Any

from sampan._C import Tensor
from sampan.incubate.nn.functional import fused_linear
from sampan.nn.layer.layers import Layer

__all__ = ["FusedLinear"]


class FusedLinear(Layer):
    """`input @ weight + bias`. With `transpose_weight`, the weight is stored as [out_features, in_features]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        transpose_weight: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        shape = [out_features, in_features] if transpose_weight else [in_features, out_features]
        self.weight = self.create_parameter(shape, weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)
        self.transpose_weight = transpose_weight
        self.name = name

    def forward(self, input: Tensor) -> Tensor:
        return fused_linear(input, self.weight, self.bias, self.transpose_weight)
