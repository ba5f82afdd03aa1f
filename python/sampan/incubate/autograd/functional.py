"""Derivatives of a function at a point. The results can be differentiated in turn."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import sampan
from sampan._C import Tensor
from sampan.autograd import enable_grad
from sampan.autograd.autograd import LazyRows, gradients_or_zeros
from sampan.incubate.autograd.primapi import Tensors, as_tuple, pull_back, push_forward


def _evaluated(op: str, func: Callable[..., Any], xs: Tensors) -> tuple[Any, Tensors]:
    """The function's result, and the variables that it was given: one for each x, even if two are the same tensor."""
    if not callable(func):
        raise TypeError(f"{op}: func must be a function, not {type(func).__name__}")
    with enable_grad():
        variables = tuple(x.detach().requires_grad_() if x.stop_gradient else x.clone() for x in as_tuple(op, "xs", xs))
        return func(*variables), variables[0] if isinstance(xs, Tensor) else variables


def vjp(func: Callable[..., Any], xs: Tensors, v: Tensors | None = None) -> tuple[Any, Any]:
    """`func(*xs)`, and `v` times its Jacobian. `v` is shaped like the result, and is ones unless given."""
    ys, variables = _evaluated("vjp", func, xs)
    return ys, pull_back("vjp", ys, variables, v)


def jvp(func: Callable[..., Any], xs: Tensors, v: Tensors | None = None) -> tuple[Any, Any]:
    """`func(*xs)`, and its derivative along `v`. `v` is shaped like `xs`, and is ones unless given."""
    ys, variables = _evaluated("jvp", func, xs)
    return ys, push_forward("jvp", ys, variables, v)


def _joined(op: str, tensors: Sequence[Tensor], batch: list[int]) -> Tensor:
    """The tensors side by side, each flattened but for the batch axis."""
    if any(list(x.shape[: len(batch)]) != batch for x in tensors):
        raise ValueError(f"{op}: the shapes {[list(x.shape) for x in tensors]} must all begin with the batch {batch}")
    with enable_grad():
        return sampan.concat([x.reshape([*batch, math.prod(x.shape[len(batch) :])]) for x in tensors], -1)


class _Derivatives(LazyRows):
    def __init__(self, func: Callable[..., Any], xs: Tensors, is_batched: bool = False) -> None:
        op = type(self).__name__
        ys, point = _evaluated(op, func, xs)
        variables = as_tuple(op, "xs", point)
        batch = list(variables[0].shape[:is_batched])

        def gradient(y: Tensor) -> Tensor:
            return _joined(op, gradients_or_zeros([y], variables), batch)

        values = self._differentiated(_joined(op, as_tuple(op, "the result", ys), batch), gradient)
        shape = (*values.shape, _joined(op, variables, batch).shape[-1])
        super().__init__(shape, len(batch), variables[0], lambda row: gradient(values[..., row]))
        self.shape = shape  # type: ignore[assignment]

    def _differentiated(self, ys: Tensor, gradient: Callable[[Tensor], Tensor]) -> Tensor:
        return ys


class Jacobian(_Derivatives):
    """The lazy Jacobian of `func` at `xs`, with all results and all inputs flattened: `[M, N]` or `[B, M, N]`."""


class Hessian(_Derivatives):
    """The lazy Hessian of a function with one result, or one for each sample: `[N, N]` or `[B, N, N]`."""

    def _differentiated(self, ys: Tensor, gradient: Callable[[Tensor], Tensor]) -> Tensor:
        if ys.shape[-1] != 1:
            raise ValueError(f"Hessian: func must give one number, or one for each sample, not {ys.shape[-1]}")
        return gradient(ys)
