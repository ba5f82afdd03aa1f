"""Which ops run in half precision and which in float32, by Paddle's names, and what those names are here."""

from __future__ import annotations

from collections.abc import Set as AbstractSet

_WHITE = "conv2d einsum flash_attn fused_gemm_epilogue fused_rotary_position_embedding linear_v2 matmul matmul_v2"
WHITE_LIST = {*_WHITE.split(), "max_pool2d_with_index", "mul"}
_FUSED = "fake_quantize_dequantize_abs_max fake_quantize_dequantize_moving_average_abs_max fused_attention"
FP16_WHITE_LIST = {*WHITE_LIST, *_FUSED.split(), "fused_feedforward"}
BF16_WHITE_LIST = WHITE_LIST

_STEEP = (
    "acos asin atanh cosh erfinv exp expm1 log log10 log2 pow reciprocal rsqrt sinh softplus square tan tanh_shrink"
)
_SUMS = "cumprod cumsum dist frobenius_norm mean pnorm reduce_mean reduce_prod reduce_sum renorm"
_NORMALISERS = "group_norm layer_norm log_softmax softmax softmin"
_LOSSES = """c_softmax_with_cross_entropy c_softmax_with_multi_label_cross_entropy cross_entropy cross_entropy2
    hsigmoid_loss huber_loss log_loss margin_cross_entropy nll_loss sigmoid_cross_entropy_with_logits
    softmax_with_cross_entropy triplet_margin_loss"""
FP16_BLACK_LIST = BF16_BLACK_LIST = set(f"{_STEEP} {_SUMS} {_NORMALISERS} {_LOSSES}".split())

# Their gradients add many terms into one element.
EXTRA_BLACK_LIST = {"lookup_table", "lookup_table_v2", "scatter"} | {
    f"{mode}_interp_v2" for mode in ("linear", "nearest", "bilinear", "bicubic", "trilinear")
}

# Our ops, and Paddle's names for them. Any other name is taken to be the same in both.
_PADDLE_NAMES = {
    "add": "elementwise_add",
    "attention": "flash_attn flash_attention memory_efficient_attention scaled_dot_product_attention",
    "avg_pool": "pool2d pool3d",
    "batch_norm_training": "batch_norm",
    "convolution": "conv2d conv3d depthwise_conv2d",
    "convolution_transpose": "conv2d_transpose conv3d_transpose depthwise_conv2d_transpose",
    "divide": "elementwise_div",
    "embedding": "lookup_table lookup_table_v2",
    "gelu_tanh": "gelu",
    "hardsigmoid": "hard_sigmoid",
    "hardswish": "hard_swish",
    "linear": "fused_gemm_epilogue linear_v2 matmul matmul_v2 mul",
    "log_sigmoid": "logsigmoid",
    "matmul": "bmm einsum matmul_v2 mul",
    "max": "reduce_max",
    "max_pool": "pool2d pool3d",
    "maximum": "elementwise_max",
    "mean": "reduce_mean",
    "min": "reduce_min",
    "minimum": "elementwise_min",
    "multiply": "elementwise_mul",
    "pow": "elementwise_pow",
    "prod": "reduce_prod",
    "silu": "swish",
    "softmax_cross_entropy": "cross_entropy cross_entropy_with_softmax softmax_with_cross_entropy",
    "subtract": "elementwise_sub",
    "sum": "reduce_sum",
    "vector_norm": "frobenius_norm p_norm pnorm",
}

# How many leading inputs of an op go to half precision, where a mask or a norm's parameters follow.
NARROWED_INPUTS = {"attention": 3, "layer_norm": 1, "rms_norm": 1} | dict.fromkeys(
    ("batch_norm", "batch_norm_training", "group_norm", "instance_norm"), 0
)


def our_ops(names: AbstractSet[str]) -> set[str]:
    """The names, and those of the ops that do their work here."""
    return {*names, *(op for op, others in _PADDLE_NAMES.items() if not names.isdisjoint(others.split()))}


def white_list() -> dict[str, dict[str, set[str]]]:
    """For each dtype and level, the ops that run in half precision."""
    lists = {"float16": FP16_WHITE_LIST, "bfloat16": BF16_WHITE_LIST}
    return {dtype: {level: set(names) for level in ("OD", "O1", "O2")} for dtype, names in lists.items()}


def black_list() -> dict[str, dict[str, set[str]]]:
    """For each dtype and level, the ops that run in float32."""
    return {
        dtype: {"OD": set(), "O1": FP16_BLACK_LIST | EXTRA_BLACK_LIST, "O2": set(EXTRA_BLACK_LIST)}
        for dtype in ("float16", "bfloat16")
    }
