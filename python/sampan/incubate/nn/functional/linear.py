"""Products, activations and dropout, each with what usually follows it."""

from __future__ import annotations

import sampan
from sampan._C import Tensor
from sampan.incubate.nn.functional._common import activate, dequantized, plus, quantized
from sampan.nn import functional as F

__all__ = [
    "fused_bias_act",
    "fused_dropout_add",
    "fused_linear",
    "fused_linear_activation",
    "fused_matmul_bias",
    "swiglu",
]


def fused_matmul_bias(
    x: Tensor,
    y: Tensor,
    bias: Tensor | None = None,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
) -> Tensor:
    """`x @ y + bias`."""
    if y.ndim == 2 and not transpose_x and not transpose_y:
        return F.linear(x, y, bias)
    return plus(sampan.matmul(x, y, transpose_x, transpose_y), bias)


def fused_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, transpose_weight: bool = False, name: str | None = None
) -> Tensor:
    """`x @ weight + bias`."""
    return fused_matmul_bias(x, weight, bias, False, transpose_weight)


def fused_linear_activation(
    x: Tensor, y: Tensor, bias: Tensor, trans_x: bool = False, trans_y: bool = False, activation: str | None = None
) -> Tensor:
    """`activation(x @ y + bias)`. Here "gelu" is the approximation by tanh."""
    result = fused_matmul_bias(x, y, bias, trans_x, trans_y)
    if activation == "gelu":
        return F.gelu(result, approximate=True)
    return activate("fused_linear_activation", activation or "none", result)


def fused_bias_act(
    x: Tensor,
    bias: Tensor | None = None,
    dequant_scales: Tensor | None = None,
    shift: Tensor | None = None,
    smooth: Tensor | None = None,
    act_method: str = "gelu",
    compute_dtype: str = "default",
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> Tensor:
    """`(activation(x * dequant_scales + bias) + shift) * smooth`, quantised if `quant_scale` is positive."""
    x = plus(dequantized("fused_bias_act", x, dequant_scales, compute_dtype), bias)
    result = activate("fused_bias_act", act_method, x)
    return quantized(result, quant_scale, quant_round_type, quant_max_bound, quant_min_bound, shift, smooth)


def fused_dropout_add(
    x: Tensor, y: Tensor, p: float = 0.5, training: bool = True, mode: str = "upscale_in_train", name: str | None = None
) -> Tensor:
    """`dropout(x) + y`."""
    return F.dropout(x, p, training=training, mode=mode) + y


def swiglu(x: Tensor, y: Tensor | None = None, name: str | None = None) -> Tensor:
    """`silu(x) * y`. Without `y`, the two halves of x's last axis play those parts."""
    return activate("swiglu", "swiglu", x) if y is None else F.silu(x) * y
