"""A decorator for functions on their way out."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

__all__ = ["deprecated"]


def deprecated(update_to: str = "", since: str = "", reason: str = "", level: int = 0) -> Callable[[Any], Any]:
    """Notes the deprecation in the docstring. At level 1 a call also warns, and at level 2 it raises."""
    if level not in (0, 1, 2):
        raise ValueError(f"deprecated: level must be 0, 1 or 2, not {level!r}")

    def decorate(function: Any) -> Any:
        notice = f"{function.__module__}.{function.__name__} is deprecated"
        for joint, detail in (" since ", since), ("; use ", update_to), (": ", reason):
            notice += joint + detail if detail else ""
        function.__doc__ = f"{notice}\n\n{function.__doc__ or ''}"

        @functools.wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            if level == 2:
                raise RuntimeError(notice)
            warnings.warn(notice, DeprecationWarning, stacklevel=2)
            return function(*args, **kwargs)

        return guarded if level else function

    return decorate
