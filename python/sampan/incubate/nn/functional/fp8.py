"""float8 (e4m3) matrices with a float32 scale for each block. A value is its float8 times its block's scale."""

from __future__ import annotations

from collections.abc import Sequence

import sampan
from sampan._C import Tensor
from sampan._decorators import store
from sampan.framework.dtypes import DTypeLike
from sampan.incubate.nn.functional._common import activate, plus, refuse, widened

__all__ = [
    "fp8_gemm_blockwise",
    "fp8_quant_blockwise",
    "fused_act_dequant",
    "fused_stack_transpose_quant",
    "fused_transpose_split_quant",
    "fused_transpose_wlch_split_quant",
    "fused_weighted_swiglu_act_quant",
]

_BLOCK = 128
_LARGEST = 448.0
_MANTISSA_BITS = 23


def _padded(x: Tensor, height: int, width: int) -> Tensor:
    return sampan.nn.functional.pad(x, [0, -x.shape[0] % height, 0, -x.shape[1] % width])


def _spread(scales: Tensor, height: int, shape: Sequence[int]) -> Tensor:
    return scales.repeat_interleave(height, axis=0).repeat_interleave(_BLOCK, axis=1)[: shape[0], : shape[1]]


def _quantize(x: Tensor, height: int, power_of_two: bool, epsilon: float = 0.0) -> tuple[Tensor, Tensor]:
    x = x.detach().astype("float32")
    blocks = _padded(x, height, _BLOCK)
    blocks = blocks.reshape([blocks.shape[0] // height, height, blocks.shape[1] // _BLOCK, _BLOCK])
    peaks = blocks.abs().max(axis=[1, 3]).clip(min=epsilon)
    gains = sampan.where(peaks == 0, 1.0, _LARGEST / peaks).astype("float32").clip(max=2.0**126)
    if power_of_two:
        gains = (gains.view("int32") // 2**_MANTISSA_BITS * 2**_MANTISSA_BITS).view("float32")
    return (x * _spread(gains, height, x.shape)).clip(-_LARGEST, _LARGEST).astype("float8_e4m3fn"), 1 / gains


def _dequantize(op: str, x: Tensor, scales: Tensor, height: int) -> Tensor:
    blocks = [-(-x.shape[0] // height), -(-x.shape[-1] // _BLOCK)]
    if scales.dtype is sampan.int32:  # four exponents each
        exponents = scales.clone().flatten().view("uint8").reshape([scales.shape[0], 4 * scales.shape[1]])
        scales = (exponents[:, : blocks[1]].astype("int32") * 2**_MANTISSA_BITS).view("float32")
    if x.ndim != 2 or list(scales.shape) != blocks:
        raise ValueError(f"{op}: a matrix of shape {list(x.shape)} has {blocks} blocks, not {list(scales.shape)}")
    return x.astype("float32") * _spread(scales, height, x.shape)


def fp8_quant_blockwise(
    x: Tensor,
    epsilon: float = 0.0,
    input_transpose: bool = False,
    output_scale_transpose: bool = True,
    return_transpose_only: bool = False,
    using_pow2_scale: bool = True,
    using_ue8m0_scale: bool = False,
    quant_method: str = "1x128",
    output_type: str = "e4m3",
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """A matrix in float8 and its scales; with `input_transpose`, then or only the same pair for its transpose."""
    if x.ndim != 2 or quant_method not in ("1x128", "128x128") or output_type != "e4m3":
        raise ValueError(
            "fp8_quant_blockwise: it needs a matrix, '1x128' or '128x128', and 'e4m3', "
            f"not {list(x.shape)}, {quant_method!r} and {output_type!r}"
        )
    height = 1 if quant_method == "1x128" else _BLOCK
    refuse("fp8_quant_blockwise", **{"using_ue8m0_scale with 128x128": bool(using_ue8m0_scale) and height > 1})
    results = []
    for matrix in [x] if not input_transpose else [x.T] if return_transpose_only else [x, x.T]:
        values, scales = _quantize(matrix, height, using_pow2_scale or using_ue8m0_scale, epsilon)
        if using_ue8m0_scale:
            scales = _padded(scales.view("int32") // 2**_MANTISSA_BITS, 1, 4).astype("uint8").view("int32")
        results += [values, scales.T if output_scale_transpose else scales]
    return tuple(results)


def fused_act_dequant(x: Tensor, x_scale: Tensor) -> Tensor:
    """The bfloat16 values of a matrix with a scale for each 128 columns."""
    return _dequantize("fused_act_dequant", x, x_scale, 1).astype("bfloat16")


def fp8_gemm_blockwise(
    a: Tensor,
    a_decode_scale: Tensor,
    b: Tensor,
    b_decode_scale: Tensor,
    out_dtype: DTypeLike,
    out: Tensor | None = None,
    bias: Tensor | None = None,
    accumulate: bool = False,
    use_split_accumulator: bool = True,
    is_a_1d_scaled: bool = True,
    is_b_1d_scaled: bool = True,
) -> Tensor:
    """`a @ b.T + bias` in float32, added to `out` with `accumulate`. Scales of 1x128 blocks are given transposed."""
    left, right = (
        _dequantize("fp8_gemm_blockwise", x, scales.T if by_row else scales, 1 if by_row else _BLOCK)
        for x, scales, by_row in ((a, a_decode_scale, is_a_1d_scaled), (b, b_decode_scale, is_b_1d_scaled))
    )
    result = plus(plus(sampan.matmul(left, right, transpose_y=True), bias), out if accumulate else None)
    return store(out, result.astype(out_dtype if out is None else out.dtype))


def fused_stack_transpose_quant(x: Sequence[Tensor], transpose: bool = True) -> tuple[Tensor, Tensor]:
    """The matrices, or their transposes, one below the other and in blocks of 128x128."""
    return _quantize(sampan.concat([matrix.T if transpose else matrix for matrix in x]), _BLOCK, True)


def _split_columns(op: str, x: Tensor, counts: Sequence[int], power_of_two: bool) -> tuple[list[Tensor], list[Tensor]]:
    counts = [int(count) for count in counts]
    if sum(counts) != x.shape[1]:
        raise ValueError(f"{op}: tokens_per_expert adds up to {sum(counts)}, but there are {x.shape[1]} tokens")
    parts = [_quantize(part, 1, power_of_two) for part in x.split(counts, axis=1)]
    return [values for values, _ in parts], [scales.T for _, scales in parts]


def fused_transpose_split_quant(
    x: Tensor, input_scales: Tensor | None, tokens_per_expert: Sequence[int], pow_2_scales: bool = False
) -> tuple[list[Tensor], list[Tensor]]:
    """Each expert's rows of `x`, transposed, in blocks of 128 tokens; and their scales, [blocks, features]."""
    if x.size == 0:
        return [], []
    if input_scales is not None:
        x = _dequantize("fused_transpose_split_quant", x, input_scales, 1)
    return _split_columns("fused_transpose_split_quant", x.T, tokens_per_expert, pow_2_scales)


def fused_transpose_wlch_split_quant(
    x: Tensor, tokens_per_expert: Sequence[int], pow_2_scales: bool = False
) -> tuple[list[Tensor], list[Tensor]]:
    """`fused_transpose_split_quant` for tokens as [rank, local expert, capacity, features]."""
    columns = x.transpose([3, 1, 0, 2]).flatten(1)
    return _split_columns("fused_transpose_wlch_split_quant", columns, tokens_per_expert, pow_2_scales)


def fused_weighted_swiglu_act_quant(
    x: Tensor, prob: Tensor | None = None, using_pow2_scaling: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """`swiglu(x) * prob` with a row for each token, in blocks of 1x128."""
    rows = activate("fused_weighted_swiglu_act_quant", "swiglu", widened(x).reshape([-1, x.shape[-1]]))
    return _quantize(rows if prob is None else rows * prob.reshape([-1, 1]), 1, using_pow2_scaling)
