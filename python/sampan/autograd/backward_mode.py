"""The two ways to run a backward pass."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sampan import _C
from sampan._C import Tensor

__all__ = ["backward", "grad"]


def _listed(tensors: Any) -> list[Any]:
    if tensors is None:
        return []
    return list(tensors) if isinstance(tensors, list | tuple | set) else [tensors]


def _refuse_dump(name: str, path: str | None) -> None:
    if path is not None:
        raise NotImplementedError(f"{name}: dump_backward_graph_path is not supported")


def backward(
    tensors: Tensor | Iterable[Tensor],
    grad_tensors: Tensor | Iterable[Tensor | None] | None = None,
    retain_graph: bool = False,
    *,
    dump_backward_graph_path: str | None = None,
) -> None:
    """Add the gradients of `tensors` to the `grad` of each leaf. A gradient that is not given is all ones."""
    _refuse_dump("backward", dump_backward_graph_path)
    _C.backward(_listed(tensors), _listed(grad_tensors), retain_graph)


def grad(
    outputs: Tensor | Iterable[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Tensor | Iterable[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Tensor | Iterable[Tensor] | None = None,
    *,
    dump_backward_graph_path: str | None = None,
) -> list[Tensor]:
    """Return the gradient of the sum of `outputs` for each input, and store none.

    With `create_graph` the results can be differentiated in turn, to any order; `retain_graph` defaults to it. No
    gradient flows through `no_grad_vars`. With `allow_unused`, an input that the outputs do not depend on gets None.
    """
    _refuse_dump("grad", dump_backward_graph_path)
    if not only_inputs:
        raise NotImplementedError("grad: only_inputs=False is not supported; use backward")
    retain = create_graph if retain_graph is None else retain_graph
    return _C.grad(
        _listed(outputs),
        _listed(inputs),
        _listed(grad_outputs),
        retain,
        create_graph,
        allow_unused,
        _listed(no_grad_vars),
    )
