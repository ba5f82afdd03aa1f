"""The methods of Tensor that belong to autograd."""

from __future__ import annotations

from collections.abc import Callable

from sampan import _C
from sampan._C import Tensor
from sampan.autograd import backward_mode


def backward(
    self: Tensor,
    grad_tensor: Tensor | None = None,
    retain_graph: bool = False,
    *,
    dump_backward_graph_path: str | None = None,
) -> None:
    """Add this tensor's gradients to the `grad` of each leaf, starting from `grad_tensor` or from ones."""
    backward_mode.backward([self], [grad_tensor], retain_graph, dump_backward_graph_path=dump_backward_graph_path)


def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> _C.HookHandle:
    """Call `hook` on this tensor's gradient, which it may replace. The result's `remove()` takes the hook off."""
    return _C.register_hook(self, hook)


def retain_grads(self: Tensor) -> None:
    """Make `backward` store this tensor's gradient even if it is not a leaf."""
    _C.retain_grad(self)


Tensor.backward = backward
Tensor.register_hook = register_hook
Tensor.retain_grads = retain_grads
