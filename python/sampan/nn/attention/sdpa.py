"""The back ends that Paddle chooses among. All give one result, and one kernel here serves for them all."""

import contextlib
import enum
from collections.abc import Iterator, Sequence
from typing import Any

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.IntEnum):
    """A way to compute attention."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2


@contextlib.contextmanager
def sdpa_kernel(backends: SDPBackend | Sequence[SDPBackend], set_priority: bool = False) -> Iterator[dict[str, Any]]:
    """Names the back ends that attention may use, which is only a hint."""
    chosen = backends if isinstance(backends, list | tuple) else [backends]
    if not chosen or not all(isinstance(backend, SDPBackend) for backend in chosen):
        raise ValueError(f"sdpa_kernel: backends is {backends!r}; expected one or more of SDPBackend")
    yield {}
