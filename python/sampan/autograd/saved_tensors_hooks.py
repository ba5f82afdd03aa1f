"""Keeping something else in place of the tensors that the backward pass needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan import _C
from sampan._C import Tensor


class saved_tensors_hooks:
    """Within it, each tensor that this thread saves for the backward pass is handed to `pack_hook`.

    Only the result is kept, and `unpack_hook` turns it into the tensor again when that is needed. The innermost pair of
    hooks applies.
    """

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        if not callable(pack_hook) or not callable(unpack_hook):
            raise TypeError("saved_tensors_hooks: pack_hook and unpack_hook must be functions")
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook
        self._earlier: list[Any] = []

    def __enter__(self) -> None:
        hooks = _C.make_saved_tensor_hooks(self.pack_hook, self.unpack_hook)
        self._earlier.append(_C.exchange_saved_tensor_hooks(hooks))

    def __exit__(self, *exception: object) -> None:
        _C.exchange_saved_tensor_hooks(self._earlier.pop())
