"""The functions of layers, with PyTorch's arguments and layouts."""

from __future__ import annotations

from typing import Any

from sampan import _C
from sampan._errors import explained
from sampan._typing import Number, ShapeLike, Tensor
from sampan.nn import functional as F
from sampan.tensor import softmax

__all__ = ["linear", "pad", "scaled_dot_product_attention", "softmax", "unfold"]


@explained
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, where `weight` is [outputs, inputs]."""
    product = _C.matmul(input, weight, False, True)
    return product if bias is None else product + bias


def pad(input: Tensor, pad: ShapeLike, mode: str = "constant", value: Number | None = 0.0) -> Tensor:
    """`nn.functional.pad`, whose pairs of sizes here always start at the last axis."""
    return F.pad(input, pad, mode, value or 0, pad_from_left_axis=False)


@explained
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`nn.functional.scaled_dot_product_attention` on [batch, head, time, width]."""
    query, key, value = (_C.swap_axes(x, -3, -2) for x in (query, key, value))
    result = F.scaled_dot_product_attention(
        query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )
    return _C.swap_axes(result, -3, -2)


def unfold(input: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor:
    """`nn.functional.unfold`, with its arguments in PyTorch's order."""
    sizes = [size.tolist() if isinstance(size, Tensor) else size for size in (kernel_size, stride, padding, dilation)]
    return F.unfold(input, *sizes)
