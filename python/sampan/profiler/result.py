"""A finished profile, and its files."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from typing import Any

from sampan.framework.atomic_file import replacing
from sampan.profiler import protobuf
from sampan.profiler.events import Event, TracerEventType, nest

__all__ = ["ProfilerResult", "load_profiler_result"]

_DETAILS = ("input_shapes", "allocated_bytes", "flops")


def _chrome_event(event: Event, origin: int) -> dict[str, Any]:
    return {
        "name": event.name,
        "cat": event.type.name,
        "ph": "X",
        "pid": os.getpid(),
        "tid": event.thread_id,
        "ts": (event.start_ns - origin) / 1000,
        "dur": event.duration / 1000,
        "args": {key: value for key in _DETAILS if (value := getattr(event, key)) is not None},
    }


class ProfilerResult:
    """`events` lists all that was recorded, by thread and time."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.events = nest(events)

    def get_data(self) -> dict[int, Event]:
        """For each thread, a root whose `children_node` are its outermost events."""
        roots: dict[int, Event] = {}
        for event in self.events:
            if event.parent is None:
                first = Event("root node", TracerEventType.UserDefined, event.thread_id, event.start_ns, event.end_ns)
                root = roots.setdefault(event.thread_id, first)
                root.children_node.append(event)
                root.end_ns = max(root.end_ns, event.end_ns)
        return roots

    def save(self, path: str | os.PathLike[str], format: str = "json") -> None:
        """Writes a Chrome trace ("json") or Paddle's protocol buffer ("pb")."""
        if format not in ("json", "pb") or not os.fspath(path):
            raise ValueError(
                f"Profiler.export: it needs a path and the format 'json' or 'pb', not {path!r}, {format!r}"
            )
        if format == "pb":
            data = protobuf.encode(self.events)
        else:
            origin = min((event.start_ns for event in self.events), default=0)
            trace = {"displayTimeUnit": "ms", "traceEvents": [_chrome_event(event, origin) for event in self.events]}
            data = json.dumps(trace).encode()
        with replacing(path) as file:
            file.write(data)


def load_profiler_result(filename: str | os.PathLike[str]) -> ProfilerResult:
    """Reads a profile that sampan or Paddle exported in the format "pb"."""
    with open(filename, "rb") as file:
        try:
            return ProfilerResult(protobuf.decode(file.read()))
        except ValueError as error:
            raise ValueError(f"load_profiler_result: {filename} is no profile in the format 'pb': {error}") from None
