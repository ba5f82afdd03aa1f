"""Checks shared by the samplers and the loader."""

from numbers import Integral
from typing import Any

__all__ = ["checked_count"]


def checked_count(owner: object, name: str, value: Any, least: int = 1) -> int:
    """`value` as an int of at least `least`."""
    if not isinstance(value, Integral):
        raise TypeError(f"{type(owner).__name__}: {name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{type(owner).__name__}: {name} must be at least {least}, not {value}")
    return int(value)
