"""Differences of neighbouring elements, and integrals by the trapezoid rule."""

from __future__ import annotations

from sampan import _C
from sampan._decorators import along_axis, keywords
from sampan._typing import Tensor
from sampan.tensor.attribute import checked_axis

__all__ = ["cumulative_trapezoid", "diff", "trapezoid"]


def _neighbours(op: str, x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """All but the first along the axis, and all but the last."""
    if x.ndim == 0:
        raise ValueError(f"{op}: a 0-d tensor has no neighbouring elements")
    leading = (slice(None),) * checked_axis(op, axis, x.ndim)
    return x[(*leading, slice(1, None))], x[(*leading, slice(None, -1))]


@along_axis
def diff(
    x: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Each element less the one before, n times over, after joining `prepend` and `append` to the ends."""
    if n < 1:
        raise ValueError(f"diff: n must be at least 1, not {n}")
    if prepend is not None or append is not None:
        x = _C.concat([part for part in (prepend, x, append) if part is not None], axis)
    for _ in range(n):
        x = _C.subtract(*_neighbours("diff", x, axis))
        if (x.shape[axis] == 0) is True:
            break
    return x


def _areas(op: str, y: Tensor, x: Tensor | None, dx: float | Tensor | None, axis: int) -> Tensor:
    if x is not None and dx is not None:
        raise ValueError(f"{op}: give x or dx, not both")
    later, earlier = _neighbours(op, _C.to_inexact(y), axis)
    if x is None:
        return (later + earlier) * (0.5 if dx is None else dx * 0.5)
    if x.ndim == 1:
        x, axis = _C.reshape(x, [x.shape[0]] + [1] * (y.ndim - 1 - axis % y.ndim)), 0
    return (later + earlier) * (_C.subtract(*_neighbours(op, x, axis)) * 0.5)


@keywords(axis="dim")
def trapezoid(
    y: Tensor, x: Tensor | None = None, dx: float | Tensor | None = None, axis: int = -1, name: str | None = None
) -> Tensor:
    """The integral of the samples y, taken at the points x or `dx` apart, by default 1."""
    return _C.sum(_areas("trapezoid", y, x, dx, axis), [axis], False)


@keywords(axis="dim")
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, dx: float | Tensor | None = None, axis: int = -1, name: str | None = None
) -> Tensor:
    """`trapezoid` up to each sample after the first."""
    return _C.cumsum(_areas("cumulative_trapezoid", y, x, dx, axis), axis, False)
