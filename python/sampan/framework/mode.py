"""Whether ops run at once or are being recorded into a graph."""

import functools
from typing import Any, cast

from sampan import _C
from sampan._errors import Function
from sampan.framework.places import PlaceLike, to_place


def in_dynamic_mode() -> bool:
    """False while a function is being captured, and true otherwise."""
    return not _C.is_capturing()


def disable_static(place: PlaceLike | None = None) -> None:
    """Ask for ops to run at once on `place`, which is how every program starts."""
    to_place(place)


def autocast_input(op: str, x: _C.Tensor) -> _C.Tensor:
    """x in float32 if `auto_cast` lists Paddle's `op` so. For a function that is one op there, and several here."""
    if not _C.is_autocasting():
        return x
    from sampan.amp.auto_cast import widens

    return x.astype("float32") if widens(op, x) else x


def outside_autocast(function: Function) -> Function:
    """For a function whose inner matrix products would overflow, or lose all its digits, in half precision."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not _C.is_autocasting():
            return function(*args, **kwargs)
        policy = _C.exchange_autocast(None)
        try:
            return function(*args, **kwargs)
        finally:
            _C.exchange_autocast(policy)

    return cast(Function, wrapper)
