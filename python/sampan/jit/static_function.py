"""`to_static`: marks what to export. A marked function runs eagerly, and remembers the inputs that it last saw."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

import sampan
from sampan._C import Tensor
from sampan.nn.layer.layers import Layer
from sampan.static.input import InputSpec

__all__ = ["StaticFunction", "enable_to_static", "ignore_module", "not_to_static", "to_static"]

Arguments = tuple[Sequence[Any], dict[str, Any]]


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    """Applies a function inside lists, tuples and dicts. One in which nothing changes is returned itself."""
    if not isinstance(nest, list | tuple | dict):
        return function(nest)
    before = list(nest.values()) if isinstance(nest, dict) else nest
    after = [map_leaves(function, part) for part in before]
    if all(new is old for new, old in zip(after, before)):
        return nest
    if isinstance(nest, dict):
        changed = copy.copy(nest)
        changed.update(zip(nest, after))
        return changed
    return getattr(type(nest), "_make", type(nest))(after)


def as_spec(leaf: Any) -> Any:
    """Describes a tensor or an array, and leaves all else as it is."""
    return InputSpec(leaf.shape, leaf.dtype) if isinstance(leaf, Tensor | np.ndarray) else leaf


def _array_as_tensor(leaf: Any) -> Any:
    return sampan.to_tensor(leaf) if isinstance(leaf, np.ndarray) else leaf


def check_input_spec(caller: str, input_spec: Any) -> None:
    if input_spec is not None and not isinstance(input_spec, list | tuple):
        raise TypeError(f"{caller}: input_spec must be a list or a tuple, not {type(input_spec).__name__}")


class StaticFunction:
    """A function with what `jit.save` needs to know of its inputs."""

    def __init__(self, function: Callable[..., Any], input_spec: Sequence[Any] | None) -> None:
        functools.update_wrapper(self, function, updated=())
        self.dygraph_function = function
        self.input_spec = input_spec
        # By qualified name, as the methods of one object share the table.
        self._last_calls: dict[str, Arguments] = {}
        self._key = getattr(function, "__qualname__", "")

    def __get__(self, instance: Any, owner: type | None = None) -> StaticFunction:
        if instance is None or not inspect.isfunction(self.dygraph_function):
            return self
        method = StaticFunction(self.dygraph_function.__get__(instance, owner), self.input_spec)
        method._last_calls = getattr(instance, "__dict__", {}).setdefault("_last_static_calls", {})
        return method

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = map_leaves(_array_as_tensor, (args, kwargs))
        if sampan.in_dynamic_mode():
            self._last_calls[self._key] = map_leaves(as_spec, (args, kwargs))
        return self.dygraph_function(*args, **kwargs)

    @property
    def known_arguments(self) -> Arguments | None:
        """The declared specs, or else the last call's arguments with specs for its tensors."""
        return (self.input_spec, {}) if self.input_spec is not None else self._last_calls.get(self._key)

    def rollback(self) -> Callable[..., Any]:
        """Returns the plain function, and puts it back if it is a layer's `forward`."""
        owner = getattr(self.dygraph_function, "__self__", None)
        if isinstance(owner, Layer) and vars(owner).get("forward") is self:
            vars(owner)["forward"] = self.dygraph_function
        return self.dygraph_function


def to_static(
    function: Any = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: Any = None,
    backend: str | None = "CINN",
    **kwargs: Any,
) -> Any:
    """Marks a function, or a layer's `forward`, for `jit.save`. With no function it returns a decorator.

    Calls still run eagerly. `build_strategy`, `backend` and `full_graph` are hints.
    """
    check_input_spec("to_static", input_spec)
    if refused := [name for name, value in kwargs.items() if name != "full_graph" and (name != "property" or value)]:
        raise TypeError(f"to_static: the argument {refused[0]} is not supported")

    def mark(target: Any) -> Any:
        if isinstance(target, Layer):
            target.forward = mark(target.forward)  # type: ignore[method-assign]
            return target
        if isinstance(target, StaticFunction):
            return target if input_spec is None else StaticFunction(target.dygraph_function, input_spec)
        if not callable(target):
            raise TypeError(f"to_static: expected a function or a Layer, got {type(target).__name__}")
        return StaticFunction(target, input_spec)

    return mark if function is None else mark(function)


def not_to_static(func: Any = None) -> Any:
    """Asks that a function's source is not rewritten. None is, so it is returned as it is."""
    return not_to_static if func is None else func


def ignore_module(modules: list[ModuleType]) -> None:
    """Asks that the source of these modules is not rewritten. None is, so this changes nothing."""


def enable_to_static(enable_to_static_bool: bool) -> None:
    """Says whether marked functions may be compiled. They run eagerly either way."""
    if not isinstance(enable_to_static_bool, bool):
        raise TypeError(f"enable_to_static: expected a bool, got {type(enable_to_static_bool).__name__}")
