"""Dropout with a residual."""

from __future__ import annotations

from sampan._C import Tensor
from sampan.incubate.nn.functional import fused_dropout_add
from sampan.nn.layer.layers import Layer

__all__ = ["FusedDropoutAdd"]


class FusedDropoutAdd(Layer):
    """`dropout(x) + y`."""

    def __init__(self, p: float = 0.5, mode: str = "upscale_in_train", name: str | None = None) -> None:
        super().__init__()
        self.p = p
        self.mode = mode
        self.name = name

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return fused_dropout_add(x, y, self.p, self.training, self.mode)

    def extra_repr(self) -> str:
        return f"p={self.p}, mode={self.mode}"
