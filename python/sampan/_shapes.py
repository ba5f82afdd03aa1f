"""Checks on shapes that may hold symbolic sizes."""

from collections.abc import Sequence


def may_match(a: Sequence[object], b: Sequence[object]) -> bool:
    """False only if the shapes are known to differ, so that a check adds no guard to a capture."""
    if len(a) != len(b):
        return False
    return not any(isinstance(m, int) and isinstance(n, int) and m != n for m, n in zip(a, b, strict=True))


def surely_match(a: Sequence[object], b: Sequence[object]) -> bool:
    """True only if the shapes are known to be equal."""
    return len(a) == len(b) and all((m == n) is True for m, n in zip(a, b, strict=True))
