"""Marking a stretch of a program in its profile."""

from __future__ import annotations

import contextlib
import time
from typing import Self

from sampan.profiler.events import TracerEventType
from sampan.profiler.recording import Recording
from sampan.profiler.result import load_profiler_result

__all__ = ["RecordEvent", "in_profiler_mode", "load_profiler_result"]


def in_profiler_mode() -> bool:
    """Whether a profiler is recording."""
    return Recording.current is not None


class RecordEvent(contextlib.ContextDecorator):
    """Names a block, a decorated function or the time from `begin` to `end`. Without a profiler it does nothing."""

    def __init__(self, name: str, event_type: TracerEventType = TracerEventType.PythonUserDefined) -> None:
        if not isinstance(name, str) or not isinstance(event_type, TracerEventType):
            raise TypeError(f"RecordEvent: expected a string and a TracerEventType, got {name!r} and {event_type!r}")
        self.name = name
        self.event_type = event_type
        self._open: tuple[Recording, int] | None = None

    def begin(self) -> None:
        """Starts the event."""
        self._open = None if Recording.current is None else (Recording.current, time.monotonic_ns())

    def end(self) -> None:
        """Ends the event."""
        if self._open is not None and self._open[0] is Recording.current:
            self._open[0].add(self.name, self.event_type, self._open[1])
        self._open = None

    def __enter__(self) -> Self:
        self.begin()
        return self

    def __exit__(self, *error: object) -> None:
        self.end()

    def _recreate_cm(self) -> RecordEvent:
        """Each call of a decorated function has its own event, so it may recurse or run on several threads."""
        return RecordEvent(self.name, self.event_type)
