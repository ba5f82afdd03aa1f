"""Whether ops run at once or are being recorded into a graph."""

from sampan import _C
from sampan.framework.places import PlaceLike, to_place


def in_dynamic_mode() -> bool:
    """False while a function is being captured, and true otherwise."""
    return not _C.is_capturing()


def disable_static(place: PlaceLike | None = None) -> None:
    """Ask for ops to run at once on `place`, which is how every program starts."""
    to_place(place)
