"""Whether ops record their history. Each thread has its own setting."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any, ClassVar

from sampan import _C

__all__ = ["enable_grad", "is_grad_enabled", "no_grad", "set_grad_enabled"]


class _Earlier(threading.local):
    def __init__(self) -> None:
        self.modes: list[bool] = []


def _in_mode(mode: bool, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(step: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        earlier = _C.is_grad_enabled()
        _C.set_grad_enabled(mode)
        try:
            return step(*args, **kwargs)
        finally:
            _C.set_grad_enabled(earlier)

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        return call(function, *args, **kwargs)

    @functools.wraps(function)
    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        resume, value = generator.send, None
        while True:
            try:
                item = call(resume, value)
            except StopIteration as end:
                return end.value
            try:
                resume, value = generator.send, (yield item)
            except BaseException as error:
                resume, value = generator.throw, error

    return generate if inspect.isgeneratorfunction(function) else run


class _GradMode:
    """A context manager, and a decorator with or without parentheses."""

    mode: ClassVar[bool]
    _earlier = _Earlier()

    def __new__(cls, func: Callable[..., Any] | None = None) -> Any:
        return super().__new__(cls) if func is None else _in_mode(cls.mode, func)

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        return _in_mode(self.mode, func)

    def __enter__(self) -> None:
        self._earlier.modes.append(_C.is_grad_enabled())
        _C.set_grad_enabled(self.mode)

    def __exit__(self, *exception: object) -> None:
        _C.set_grad_enabled(self._earlier.modes.pop())


class no_grad(_GradMode):
    """Within it, results have no history and `stop_gradient` is True."""

    mode = False


class enable_grad(_GradMode):
    """Within it, ops record their history, even inside `no_grad`."""

    mode = True


class set_grad_enabled:
    """Set the mode at once. As a context manager or a decorator it also puts the earlier mode back."""

    def __init__(self, mode: bool) -> None:
        self.mode, self.earlier = bool(mode), _C.is_grad_enabled()
        _C.set_grad_enabled(self.mode)

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        _C.set_grad_enabled(self.earlier)
        return _in_mode(self.mode, func)

    def __enter__(self) -> None:
        _C.set_grad_enabled(self.mode)

    def __exit__(self, *exception: object) -> None:
        _C.set_grad_enabled(self.earlier)


def is_grad_enabled() -> bool:
    """Return whether ops on this thread record their history."""
    return _C.is_grad_enabled()
