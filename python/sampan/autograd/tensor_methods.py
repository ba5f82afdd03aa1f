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


def grad_fn(self: Tensor) -> _C.GradNode | None:
    """The step of the backward graph that made this tensor, with `name()` and `next_functions`. None for a leaf."""
    return _C.grad_fn(self)


def grad_(self: Tensor) -> Tensor | None:
    """The same as `grad`."""
    return self.grad


def _node_name(node: _C.GradNode) -> str:
    if node.op == "accumulate":
        return "GradNodeAccumulation"
    if node.op.endswith(".backward"):
        return f"GradNodePyLayer_{node.op.removesuffix('.backward')}_backward"
    return f"{node.op.title().replace('_', '')}GradNode"


_C.GradNode.name = _node_name
_C.GradNode.__repr__ = _node_name
Tensor.grad_fn = property(grad_fn)
Tensor.grad_ = property(grad_, Tensor.grad.fset)
Tensor._grad_ivar = grad_
Tensor.backward = backward
Tensor.register_hook = register_hook
Tensor.retain_grads = retain_grads
