"""What `summary` and `flops` share: one watched run of a network."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sampan
from sampan.jit.export import _evaluating
from sampan.nn.layer.layers import Layer


def watch_run(
    net: Layer, inputs: Sequence[Any], layers: Iterable[Layer], hook: Callable[[Any, Any, Any], None]
) -> None:
    """Runs `net` in eval mode, calling `hook(layer, inputs, output)` after each of `layers`, and restores its mode."""
    with contextlib.ExitStack() as undo, _evaluating(net), sampan.no_grad():
        for layer in layers:
            undo.callback(layer.register_forward_post_hook(hook).remove)
        net(*inputs)


def shapes_of(value: Any) -> Any:
    """A tensor's shape, or those in a list or dict. Anything else has none."""
    if isinstance(value, dict):
        value = list(value.values())
    return [shapes_of(item) for item in value] if isinstance(value, list | tuple) else list(getattr(value, "shape", []))
