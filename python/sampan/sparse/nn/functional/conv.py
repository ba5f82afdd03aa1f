"""Convolution and pooling of channels-last images whose entries are sites with all their channels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan import _C
from sampan._typing import Tensor
from sampan.sparse.nn.functional.windows import centred, padding_pairs, per_axis, sliding
from sampan.sparse.tensor import SparseTensor, dense_argument, sparse_argument, summed_rows

__all__ = ["conv2d", "conv3d", "max_pool3d", "subm_conv2d", "subm_conv2d_igemm", "subm_conv3d", "subm_conv3d_igemm"]

PerAxis = int | Sequence[int]
FORMATS = {2: "NHWC", 3: "NDHWC"}


def check_options(op: str, dims: int, data_format: str, groups: int = 1) -> None:
    if data_format != FORMATS[dims]:
        raise ValueError(f"sparse.{op}: data_format is {data_format!r}; only {FORMATS[dims]!r} is supported")
    if groups != 1:
        raise ValueError(f"sparse.{op}: groups is {groups}; only 1 is supported")


def _sites(op: str, x: Tensor, dims: int) -> SparseTensor:
    x = sparse_argument(op, x)
    if x.ndim != dims + 2:
        raise ValueError(f"sparse.{op}: x is {list(x.shape)}; it must have {dims + 2} axes")
    return x._split_at(dims + 1)._distinct()


def convolve(
    op: str, x: Tensor, weight: Tensor, bias: Tensor | None, stride: PerAxis, padding: Any, dilation: PerAxis,
    groups: int, data_format: str
) -> SparseTensor:  # fmt: skip
    dims = 2 if "2d" in op else 3
    check_options(op, dims, data_format, groups)
    x, weight = _sites(op, x, dims), dense_argument(op, weight, "weight")
    kernel = list(weight.shape[:-2])
    if len(kernel) != dims or 0 in kernel or weight.shape[-2] != x.shape[-1]:
        raise ValueError(
            f"sparse.{op}: x is {list(x.shape)} and weight is {list(weight.shape)}; expected [*kernel, in, out]"
        )
    if bias is not None and dense_argument(op, bias, "bias").shape != weight.shape[-1:]:
        raise ValueError(f"sparse.{op}: bias is {list(bias.shape)} for {weight.shape[-1]} output channels")
    steps, gaps = per_axis(op, "stride", stride, dims), per_axis(op, "dilation", dilation, dims)
    if op.startswith("subm"):
        if max(steps) > 1:
            raise ValueError(
                f"sparse.{op}: stride is {stride}; a submanifold convolution keeps its sites, so it must be 1"
            )
        padding_pairs(op, padding, data_format, [0] * dims)
        pattern, links = x._pattern, centred(op, x._pattern, kernel, gaps)
    else:
        pattern, links = sliding(op, x._pattern, kernel, steps, gaps, padding, data_format)
    inputs = _C.split(_C.index_select(x.values(), links.sources, 0), links.counts, 0)
    taps = _C.flatten(weight, 0, dims - 1).unbind()
    values = summed_rows(_C.concat([rows @ tap for rows, tap in zip(inputs, taps)], 0), links.targets, len(pattern))
    return x._with(values if bias is None else values + bias, pattern)


def _plain(op: str, layout: str) -> Callable[..., SparseTensor]:
    def function(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        padding: Any = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        data_format: str = layout,
        name: str | None = None,
    ) -> SparseTensor:
        """Slide `weight`, [*kernel, in, out], over x. The result has a site, with `bias`, where a window holds one."""
        return convolve(op, x, weight, bias, stride, padding, dilation, groups, data_format)

    function.__name__ = function.__qualname__ = op
    return function


def _submanifold(op: str, layout: str) -> Callable[..., SparseTensor]:
    def function(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        padding: Any = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        data_format: str = layout,
        key: str | None = None,
        name: str | None = None,
    ) -> SparseTensor:
        """A convolution only at the sites of x, with the window centred on each whatever the padding.

        Tensors with the same sites share their table of neighbours, with or without a `key`.
        """
        return convolve(op, x, weight, bias, stride, padding, dilation, groups, data_format)

    function.__name__ = function.__qualname__ = op
    return function


conv2d, conv3d = _plain("conv2d", "NHWC"), _plain("conv3d", "NDHWC")
subm_conv2d, subm_conv2d_igemm = _submanifold("subm_conv2d", "NHWC"), _submanifold("subm_conv2d_igemm", "NHWC")
subm_conv3d, subm_conv3d_igemm = _submanifold("subm_conv3d", "NDHWC"), _submanifold("subm_conv3d_igemm", "NDHWC")


def max_pool3d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NDHWC",
    name: str | None = None,
) -> SparseTensor:
    """The largest of each channel among the sites of each window that holds any."""
    op = "max_pool3d"
    check_options(op, 3, data_format)
    x, kernel = _sites(op, x, 3), per_axis(op, "kernel_size", kernel_size, 3)
    steps = kernel if stride is None else per_axis(op, "stride", stride, 3)
    pattern, links = sliding(op, x._pattern, kernel, steps, [1] * 3, padding, data_format, ceil_mode)
    return x._with(_C.edge_extreme(x.values(), links.sources, links.targets, len(pattern), True), pattern)
