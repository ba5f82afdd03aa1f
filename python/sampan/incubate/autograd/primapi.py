"""Forward and reverse derivatives of tensors that have been computed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import sampan
from sampan._C import Tensor
from sampan.autograd import enable_grad
from sampan.autograd.autograd import gradients_or_zeros

Tensors: TypeAlias = Tensor | Sequence[Tensor]

_switch = {"prim": False}


def as_tuple(op: str, name: str, given: Any) -> tuple[Tensor, ...]:
    tensors = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(x, Tensor) for x in tensors):
        raise TypeError(f"{op}: {name} must be a Tensor or a sequence of them, not {given!r}")
    return tensors


def _seeds(op: str, given: Tensors | None, like: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
    if given is None:
        return None
    seeds = as_tuple(op, "the vector", given)
    shapes, wanted = ([list(x.shape) for x in tensors] for tensors in (seeds, like))
    if shapes != wanted:
        raise ValueError(f"{op}: the vector's shapes are {shapes}; they must be {wanted}")
    return seeds


def pull_back(op: str, outputs: Tensors, inputs: Tensors, vector: Tensors | None) -> Any:
    ys, xs = as_tuple(op, "the result", outputs), as_tuple(op, "the input", inputs)
    grads = gradients_or_zeros(ys, xs, _seeds(op, vector, ys))
    return grads[0] if isinstance(inputs, Tensor) else grads


def push_forward(op: str, outputs: Tensors, inputs: Tensors, vector: Tensors | None) -> Any:
    """A reverse pass is linear in its seeds, so its own reverse pass runs the Jacobian forward."""
    ys, xs = as_tuple(op, "the result", outputs), as_tuple(op, "the input", inputs)
    seeds = [sampan.zeros_like(y).requires_grad_() for y in ys]
    with enable_grad():
        tangents = gradients_or_zeros(gradients_or_zeros(ys, xs, seeds), seeds, _seeds(op, vector, xs))
    return tangents[0] if isinstance(outputs, Tensor) else tangents


def grad(outputs: Tensors, inputs: Tensors, grad_outputs: Tensors | None = None) -> Any:
    """`grad_outputs`, or ones, times the Jacobian of `outputs` by `inputs`."""
    return pull_back("grad", outputs, inputs, grad_outputs)


def forward_grad(outputs: Tensors, inputs: Tensors, grad_inputs: Tensors | None = None) -> Any:
    """The Jacobian of `outputs` by `inputs`, times `grad_inputs` or ones."""
    return push_forward("forward_grad", outputs, inputs, grad_inputs)


def enable_prim() -> None:
    """Set what `prim_enabled` says. Derivatives are always built from primitives, so no result changes."""
    _switch["prim"] = True


def disable_prim() -> None:
    """Undo `enable_prim`."""
    _switch["prim"] = False


def prim_enabled() -> bool:
    """Whether `enable_prim` is in force."""
    return _switch["prim"]
