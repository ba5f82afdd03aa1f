"""Clipping the gradients of parameters in place."""

from __future__ import annotations

from collections.abc import Iterable

import sampan
from sampan import _C
from sampan._C import Tensor
from sampan.nn.clip import scale_in_place

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    parameters = [parameters] if isinstance(parameters, Tensor) else parameters
    return [parameter.grad.detach() for parameter in parameters if parameter.grad is not None]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Scales all gradients by one factor to a joint norm of at most `max_norm`, and returns the norm before."""
    grads = _gradients(parameters)
    if not grads:
        return sampan.zeros([])
    order = float(norm_type)
    dtype = "float64" if any(grad.dtype == sampan.float64 for grad in grads) else "float32"
    norms = [sampan.norm((grad.abs() if grad.is_complex() else grad).astype(dtype).flatten(), order) for grad in grads]
    total = sampan.norm(sampan.stack(norms), order)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"clip_grad_norm_: the norm of the gradients is {float(total)}")
    scale_in_place(grads, (max_norm / (total + 1e-6)).clip(max=1.0))
    return total


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Clips every gradient to `[-clip_value, clip_value]`."""
    for grad in _gradients(parameters):
        _C.overwrite(grad, grad.clip(-clip_value, clip_value))
