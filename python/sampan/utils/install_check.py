"""Checks that the installed framework is the one a program needs, and that it works."""

import re

import sampan
from sampan.version import full_version

__all__ = ["require_version", "run_check"]


def _release(text: str) -> list[int]:
    if not isinstance(text, str):
        raise TypeError(f"require_version: a version is a string such as '2.5.0', not {text!r}")
    if not re.fullmatch(r"\d+(\.\d+){0,3}", text):
        raise ValueError(f"require_version: a version looks like '2.5.0', not {text!r}")
    return [*map(int, text.split(".")), 0, 0, 0][:4]


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raises unless the level of Paddle's API lies within the bounds, both included."""
    level = _release(full_version)
    if level < _release(min_version) or (max_version is not None and level > _release(max_version)):
        wanted = f"{min_version} to {max_version}" if max_version else f"{min_version} or later"
        raise RuntimeError(f"require_version: Paddle {wanted} is needed, and sampan provides {full_version}")


def run_check() -> None:
    """Computes a small gradient, and prints that all is well or raises."""
    x = sampan.to_tensor([[1.0, 2.0], [3.0, 4.0]], stop_gradient=False)
    with sampan.enable_grad():
        (gradient,) = sampan.grad((x @ x).sum(), x)
    if gradient.tolist() != [[7, 11], [9, 13]]:
        raise RuntimeError(f"run_check: a matrix product's gradient came out wrong: {gradient.tolist()}")
    print(f"sampan works on {sampan.get_device()}.")
