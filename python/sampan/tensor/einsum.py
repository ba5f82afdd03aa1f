"""Contractions of several tensors."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sampan import _C
from sampan._errors import explained
from sampan._shapes import may_match

if TYPE_CHECKING:
    from sampan._typing import Tensor

__all__ = ["einsum", "multi_dot", "tensordot"]


@explained
def einsum(equation: str, *operands: Tensor) -> Tensor:
    """Sums of products in NumPy's notation, such as "...ij,...jk->...ik", in the cheapest order. Case is ignored."""
    listed = len(operands) == 1 and isinstance(operands[0], (list, tuple))
    return _C.einsum(equation.lower(), operands[0] if listed else operands)


def _plain(axes: Any) -> Any:
    if isinstance(axes, (list, tuple, range)):
        return [_plain(axis) for axis in axes]
    return axes.tolist() if hasattr(axes, "tolist") else operator.index(axes)


def _paired_axes(x: Tensor, y: Tensor, axes: Any) -> tuple[list[int], list[int]]:
    if isinstance(axes, int):
        if not 0 <= axes <= min(x.ndim, y.ndim):
            raise ValueError(f"axes is {axes}; it must be from 0 to {min(x.ndim, y.ndim)}")
        return list(range(x.ndim - axes, x.ndim)), list(range(axes))
    lists: list[list[int]] = [axes, []] if not axes or isinstance(axes[0], int) else [*axes, []]
    first, second = lists[:2]
    first, second = first + second[len(first) :], second + first[len(second) :]
    for own, rank in ((first, x.ndim), (second, y.ndim)):
        if not all(-rank <= axis < rank for axis in own) or len({axis % rank for axis in own}) < len(own):
            raise ValueError(f"{own} are not different axes of a tensor that has {rank}")
    return [axis % x.ndim for axis in first], [axis % y.ndim for axis in second]


@explained
def tensordot(x: Tensor, y: Tensor, axes: int | Sequence[Any] | Tensor = 2, name: str | None = None) -> Tensor:
    """Sum products over pairs of axes: the last `axes` of x with the first of y, or those of one or two lists.

    The shorter of two lists is completed from the longer, and a size of 1 broadcasts.
    """
    x_axes, y_axes = _paired_axes(x, y, _plain(axes))
    for i, j in zip(x_axes, y_axes, strict=True):
        if (x.shape[i] == 1) is True:
            y = y.sum(j, y.dtype, keepdim=True)
        elif (y.shape[j] == 1) is True:
            x = x.sum(i, x.dtype, keepdim=True)
        elif not may_match([x.shape[i]], [y.shape[j]]):
            raise ValueError(f"x is {list(x.shape)} and y is {list(y.shape)}; x's axis {i} and y's axis {j} must match")
    x_free = [axis for axis in range(x.ndim) if axis not in x_axes]
    y_free = [axis for axis in range(y.ndim) if axis not in y_axes]
    rows, columns = [x.shape[axis] for axis in x_free], [y.shape[axis] for axis in y_free]
    depth = math.prod(x.shape[axis] for axis in x_axes)
    left = _C.reshape(_C.transpose(x, x_free + x_axes), [math.prod(rows), depth])
    right = _C.reshape(_C.transpose(y, y_axes + y_free), [depth, math.prod(columns)])
    return _C.reshape(left @ right, rows + columns)


@explained
def multi_dot(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The product of a chain of matrices, in the cheapest order. The first and the last may be vectors."""
    if len(x) < 2 or any(each.ndim != 2 for each in x[1:-1]) or not {x[0].ndim, x[-1].ndim} <= {1, 2}:
        shapes = [list(each.shape) for each in x]
        raise ValueError(f"the shapes are {shapes}; it takes two or more matrices, or vectors at the ends")
    sizes = [x[0].shape[0] if x[0].ndim == 2 else 1, *(each.shape[0] for each in x[1:])]
    sizes.append(x[-1].shape[1] if x[-1].ndim == 2 else 1)
    sizes = [size if isinstance(size, int) else 64 for size in sizes]

    @functools.cache
    def best(start: int, stop: int) -> tuple[int, int]:
        """The cost of the chain's part, and where to cut it."""
        cuts = range(start + 1, stop)
        costs = [best(start, cut)[0] + best(cut, stop)[0] + sizes[start] * sizes[cut] * sizes[stop] for cut in cuts]
        return min(zip(costs, cuts, strict=True), default=(0, start))

    def product(start: int, stop: int) -> Tensor:
        cut = best(start, stop)[1]
        return x[start] if cut == start else product(start, cut) @ product(cut, stop)

    return product(0, len(x))
