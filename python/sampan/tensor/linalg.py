"""Products of vectors and matrices, and their norms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sampan import _C
from sampan._decorators import in_place, keywords, store
from sampan._errors import explained
from sampan._shapes import may_match
from sampan.framework import dtypes
from sampan.framework.mode import outside_autocast
from sampan.tensor.decompositions import matrix_sizes, svdvals

if TYPE_CHECKING:
    from sampan._typing import DTypeLike, Tensor

__all__ = [
    "addmm",
    "addmm_",
    "baddbmm",
    "baddbmm_",
    "bmm",
    "cross",
    "dist",
    "dot",
    "inner",
    "matmul",
    "matrix_transpose",
    "mm",
    "mv",
    "norm",
    "outer",
    "t",
    "t_",
    "vecdot",
]


def _check_ranks(op: str, x: Tensor, y: Tensor, x_rank: int, y_rank: int) -> None:
    if x.ndim != x_rank or y.ndim != y_rank:
        raise ValueError(
            f"{op}: the operands are {list(x.shape)} and {list(y.shape)}; they must be {x_rank}-D and {y_rank}-D"
        )


@keywords(x="input", y="other", out=True)
def matmul(
    x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False, name: str | None = None
) -> Tensor:
    """The matrix product over the last two axes. Other axes broadcast, and a vector acts as a row or a column."""
    return _C.matmul(x, y, transpose_x, transpose_y)


@explained
def mm(input: Tensor, mat2: Tensor, name: str | None = None) -> Tensor:
    """`matmul` without transposing."""
    return _C.matmul(input, mat2, False, False)


@keywords(x="input", y="mat2", out=True)
def bmm(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The products of two equally long stacks of matrices."""
    _check_ranks("bmm", x, y, 3, 3)
    if not may_match(x.shape[:1], y.shape[:1]):
        raise ValueError(f"bmm: x is {list(x.shape)} and y is {list(y.shape)}; their first sizes must be equal")
    return _C.matmul(x, y, False, False)


@explained
def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """The product of a matrix and a vector."""
    _check_ranks("mv", x, vec, 2, 1)
    return _C.matmul(x, vec, False, False)


@keywords(x="input", y=("other", "tensor"), out=True)
@outside_autocast
def dot(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The dot product of two vectors, or of each pair of rows of two matrices."""
    if x.ndim not in (1, 2) or not may_match(x.shape, y.shape):
        raise ValueError(
            f"dot: x is {list(x.shape)} and y is {list(y.shape)}; they must have the same shape, of one or two axes"
        )
    if x.ndim == 1:
        return _C.matmul(x, y, False, False)
    return _C.matmul(x.unsqueeze(1), y.unsqueeze(2), False, False).squeeze([1, 2])


@keywords(x="input", y="vec2", out=True)
def outer(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The matrix of each element of `x` times each element of `y`."""
    return x.flatten().unsqueeze(1) * y.flatten()


@explained
def inner(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Dot products along the last axes. The result has the other axes of `x`, then those of `y`."""
    if x.ndim == 0 or y.ndim == 0:
        return x * y
    if y.ndim <= 2:
        return _C.matmul(x, y, False, True)
    product = _C.matmul(x, _C.flatten(y, 0, -2), False, True)
    return product.unflatten(-1, y.shape[:-1])


@explained
def vecdot(x: Tensor, y: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """Dot products along an axis, with `x` conjugated. The two broadcast."""
    return (x.conj() * y).sum(axis)


@keywords(axis="dim")
def cross(x: Tensor, y: Tensor, axis: int | None = 9, name: str | None = None) -> Tensor:
    """The cross products along an axis of size 3. The default, 9, stands for the first such axis."""
    shape = list(x.shape)
    if axis is None or axis == 9:
        axis = next((index for index, size in enumerate(shape) if (size == 3) is True), x.ndim)
    if x.ndim != y.ndim or not -x.ndim <= axis < x.ndim or not may_match([shape[axis], y.shape[axis]], [3, 3]):
        raise ValueError(f"x is {shape} and y is {list(y.shape)}; both need a size of 3 on the same axis")
    return _C.roll(x * _C.roll(y, -1, axis) - _C.roll(x, -1, axis) * y, -1, axis)


@explained
def matrix_transpose(x: Tensor, name: str | None = None) -> Tensor:
    """Swap the last two axes."""
    matrix_sizes(x)
    return x.mT


@explained
def fp8_fp8_half_gemm_fused(
    x: Tensor,
    y: Tensor,
    transpose_x: bool = False,
    transpose_y: bool = False,
    bias: Tensor | None = None,
    scale: float = 1.0,
    output_dtype: str = "float16",
    act: str = "identity",
    name: str | None = None,
) -> Tensor:
    """`act(scale * x @ y + bias)` for 8-bit floats, computed in float32 and given in 16 bits."""
    if output_dtype not in ("float16", "bfloat16"):
        raise ValueError(f"output_dtype is {output_dtype!r}; it must be 'float16' or 'bfloat16'")
    if act not in ("identity", "relu", "gelu"):
        raise ValueError(f"act is {act!r}; it must be 'identity', 'relu' or 'gelu'")
    result = _C.matmul(x.astype(dtypes.float32), y.astype(dtypes.float32), transpose_x, transpose_y) * scale
    if bias is not None:
        result = result + bias
    if act != "identity":
        result = _C.relu(result) if act == "relu" else _C.gelu(result, True)
    return result.astype(output_dtype)


def _add_product(input: Tensor, x: Tensor, y: Tensor, beta: float, alpha: float) -> Tensor:
    product = _C.matmul(x, y, False, False)
    if alpha != 1:
        product = product * alpha
    if beta == 0:
        return product + _C.where(input.isfinite(), input, 0) * 0
    return product + (input if beta == 1 else input * beta)


@explained
def addmm(
    input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0, name: str | None = None
) -> Tensor:
    """`beta * input + alpha * x @ y` for matrices. With `beta=0`, NaN in `input` does not reach the result."""
    _check_ranks("addmm", x, y, 2, 2)
    return _add_product(input, x, y, beta, alpha)


@explained
def baddbmm(
    input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0, name: str | None = None
) -> Tensor:
    """`addmm` for stacks of matrices."""
    _check_ranks("baddbmm", x, y, 3, 3)
    return _add_product(input, x, y, beta, alpha)


@explained
def t(input: Tensor, name: str | None = None) -> Tensor:
    """The transpose of a matrix. Vectors and scalars stay as they are."""
    if input.ndim > 2:
        raise ValueError(f"t: input is {list(input.shape)}; it may have two axes at most, so use transpose")
    return input.transpose([1, 0]) if input.ndim == 2 else input


addmm_ = in_place(addmm)
baddbmm_ = in_place(baddbmm)
t_ = in_place(t, rebinds=True)


@keywords(p="ord", axis="dim", out=True)
def vector_norm(
    x: Tensor,
    p: float = 2.0,
    axis: int | Sequence[int] | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The p-norm of the elements along `axis`, or of all of them. For `p=0` it counts those that are not zero."""
    return _C.vector_norm(x if dtype is None else x.astype(dtype), p, axis, keepdim)


def matrix_norm(
    x: Tensor, p: float | str = "fro", axis: Sequence[int] = (-2, -1), keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The norm of each matrix: Frobenius's, or the largest (`p` = 2), smallest (-2) or sum ("nuc") of singular values.

    Other values of `p` give the largest (`p` > 0) or smallest sum of magnitudes in a column (1) or a row (inf).
    """
    if not isinstance(axis, Sequence) or len(axis) != 2:
        raise ValueError(f"matrix_norm: axis is {axis}; it must name two axes")
    if p == "fro":
        return _C.vector_norm(x, 2, axis, keepdim)
    if p in (2, -2, "nuc"):
        values = svdvals(x.moveaxis(list(axis), [-2, -1]))
        result = _C.vector_norm(values, 1 if p == "nuc" else math.inf if p == 2 else -math.inf, -1, False)
        return result.unsqueeze(sorted(each % x.ndim for each in axis)) if keepdim else result
    if isinstance(p, str) or abs(p) not in (1, math.inf):
        raise ValueError(f"matrix_norm: p is {p!r}; it must be 'fro', 'nuc', or plus or minus 1, 2 or inf")
    sums = _C.vector_norm(x, 1, axis[0] if abs(p) == 1 else axis[1], True)
    return _C.vector_norm(sums, math.copysign(math.inf, p), axis, keepdim)


@keywords(x=("input", "A"), p="ord", axis="dim")
def norm(
    x: Tensor,
    p: float | str | None = None,
    axis: int | Sequence[int] | None = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`matrix_norm` if `axis` names two axes, and otherwise `vector_norm`. The default `p` is 2."""
    if dtype is not None:
        x = x.astype(dtype)
    if p is None:
        p = 2
    if isinstance(axis, Sequence) and len(axis) == 2:
        result = matrix_norm(x, p, axis, keepdim)
    elif isinstance(p, str) and p != "fro":
        result = matrix_norm(x, p, (-2, -1), keepdim)
    else:
        result = _C.vector_norm(x, 2 if p == "fro" else p, axis, keepdim)
    return result if out is None else store(out, result)


@explained
def dist(x: Tensor, y: Tensor, p: float = 2, name: str | None = None) -> Tensor:
    """The p-norm of `x - y`."""
    return _C.vector_norm(x - y, p, None, False)
