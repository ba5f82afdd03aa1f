"""Jacobians and Hessians of tensors that have been computed, a row at a time and only when asked for."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import sampan
from sampan._C import Tensor
from sampan.autograd.backward_mode import grad
from sampan.autograd.grad_mode import enable_grad

__all__ = ["hessian", "jacobian"]


def gradients_or_zeros(ys: Sequence[Tensor], xs: Sequence[Tensor], seeds: Any = None) -> tuple[Tensor, ...]:
    """Gradients that can be differentiated again, with zeros for an x that the ys do not depend on."""
    found = grad(ys, xs, seeds, create_graph=True, allow_unused=True)
    return tuple(sampan.zeros_like(x) if gradient is None else gradient for x, gradient in zip(xs, found))


class LazyRows:
    """A tensor whose slices along one axis each cost a backward pass, so they are computed when read, and kept.

    Anything but indexing with integers and slices computes all of it.
    """

    def __init__(self, shape: Sequence[int], axis: int | None, like: Tensor, compute: Callable[[int], Tensor]) -> None:
        self.shape = list(shape)
        self._axis, self._dtype, self._compute = axis, like.dtype, compute
        self._rows: dict[int, Tensor] = {}

    def _row(self, index: int) -> Tensor:
        if index not in self._rows:
            with enable_grad():
                self._rows[index] = self._compute(index)
        return self._rows[index]

    def _stacked(self, axis: int, indices: range) -> Tensor:
        if not indices:
            return sampan.zeros([*self.shape[:axis], 0, *self.shape[axis + 1 :]], self._dtype)
        return sampan.stack([self._row(index) for index in indices], axis)

    def _evaluate_all(self) -> Tensor:
        return self._row(0) if self._axis is None else self._stacked(self._axis, range(self.shape[self._axis]))

    def __getitem__(self, indexes: Any) -> Tensor:
        key, axis = indexes if isinstance(indexes, tuple) else (indexes,), self._axis
        if axis is None or len(key) <= axis or not all(type(item) in (int, slice) for item in key):
            return self._evaluate_all()[indexes]
        before, wanted, after = key[:axis], key[axis], key[axis + 1 :]
        rows = range(self.shape[axis])
        if isinstance(wanted, slice):
            return self._stacked(axis, rows[wanted])[(*before, slice(None), *after)]
        if not -len(rows) <= wanted < len(rows):
            raise IndexError(f"{type(self).__name__}: row {wanted} is out of range for the shape {self.shape}")
        return self._row(rows[wanted])[(*before, *after)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self._evaluate_all(), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._evaluate_all().numpy().astype(dtype) if dtype else self._evaluate_all().numpy()

    def __neg__(self) -> Tensor:
        return -self._evaluate_all()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"


def _whole(value: Any) -> Any:
    return value._evaluate_all() if isinstance(value, LazyRows) else value


def _on_whole(function: Callable[[Any, Any], Any], reflected: bool) -> Callable[[Any, Any], Any]:
    return lambda x, y: function(_whole(y), _whole(x)) if reflected else function(_whole(x), _whole(y))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "eq", "ne", "lt", "le", "gt", "ge"):
    setattr(LazyRows, f"__{_name}__", _on_whole(getattr(operator, _name), False))
    if hasattr(int, f"__r{_name}__") or _name == "matmul":
        setattr(LazyRows, f"__r{_name}__", _on_whole(getattr(operator, _name), True))


class Jacobian(LazyRows):
    """The derivative of each element of `ys` by each of `xs`: `[M, N]`, or `[B, M, N]` for independent samples."""

    def __init__(self, ys: Tensor | LazyRows, xs: Tensor, is_batched: bool = False) -> None:
        batch = int(is_batched)
        for name, given in (("ys", ys), ("xs", xs)):
            if not isinstance(given, Tensor | LazyRows):
                raise TypeError(f"jacobian: {name} must be a Tensor or a sequence of them, not {type(given).__name__}")
            if not batch <= len(given.shape) <= batch + 1:
                axes = "[batch] or [batch, size]" if is_batched else "0-d or 1-D, or else batch_axis=0 is needed"
                raise ValueError(f"jacobian: {name} is {list(given.shape)}; it must be {axes}")
        if is_batched and ys.shape[0] != xs.shape[0]:
            raise ValueError(f"jacobian: ys is {list(ys.shape)} and xs is {list(xs.shape)}; their batches must agree")
        axis = batch if len(ys.shape) > batch else None
        super().__init__([*ys.shape, *xs.shape[batch:]], axis, xs, functools.partial(_jacobian_row, ys, xs, axis))


def _jacobian_row(ys: Tensor | LazyRows, xs: Tensor, axis: int | None, index: int) -> Tensor:
    return gradients_or_zeros([_whole(ys) if axis is None else ys[(*[slice(None)] * axis, index)]], [xs])[0]


class Hessian(Jacobian):
    """The Jacobian of a gradient."""


def _is_batched(op: str, batch_axis: int | None) -> bool:
    if batch_axis not in (None, 0):
        raise ValueError(f"{op}: batch_axis is {batch_axis!r}; it must be None or 0")
    return batch_axis is not None


def _table(kind: type[Jacobian], ys: Any, xs: Any, is_batched: bool) -> Any:
    if isinstance(ys, list | tuple):
        return tuple(_table(kind, y, xs, is_batched) for y in ys)
    return tuple(kind(ys, x, is_batched) for x in xs) if isinstance(xs, list | tuple) else kind(ys, xs, is_batched)


def jacobian(ys: Tensor | Sequence[Tensor], xs: Tensor | Sequence[Tensor], batch_axis: int | None = None) -> Any:
    """The lazy Jacobian of `ys` by `xs`, or tuples of them for sequences. Index it for a tensor, as in `J[:]`."""
    return _table(Jacobian, ys, xs, _is_batched("jacobian", batch_axis))


def hessian(ys: Tensor, xs: Tensor | Sequence[Tensor], batch_axis: int | None = None) -> Any:
    """The lazy second derivatives of one number, or of one for each sample. For several `xs`, a table of blocks."""
    is_batched = _is_batched("hessian", batch_axis)
    if not isinstance(ys, Tensor):
        raise TypeError(f"hessian: ys must be a Tensor, not {type(ys).__name__}")
    if any(size != 1 for size in ys.shape[is_batched:]):
        raise ValueError(f"hessian: ys is {list(ys.shape)}; it must hold one number{' a sample' * is_batched}")
    with enable_grad():
        numbers = ys.reshape(ys.shape[:is_batched])
    return _table(Hessian, _table(Jacobian, numbers, xs, is_batched), xs, is_batched)
