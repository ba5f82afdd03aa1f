"""The tables of `Profiler.summary`."""

from __future__ import annotations

import collections
import enum
import statistics
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sampan._table import format_table
from sampan.profiler.events import Event, TracerEventType

__all__ = ["SortedKeys", "SummaryView"]

SortedKeys = enum.Enum("SortedKeys", "CPUTotal CPUAvg CPUMax CPUMin GPUTotal GPUAvg GPUMax GPUMin", start=0)
SummaryView = enum.Enum(
    "SummaryView",
    "DeviceView OverView ModelView DistributedView KernelView OperatorView MemoryView MemoryManipulationView UDFView",
    start=0,
)

_NANOSECONDS = {"s": 1e9, "ms": 1e6, "us": 1e3, "ns": 1}
_STATISTICS: dict[str, Callable[[list[int]], float]] = {"Total": sum, "Avg": statistics.fmean, "Max": max, "Min": min}
_PHASES = {TracerEventType[name] for name in ("ProfileStep", "Dataloader", "Forward", "Backward", "Optimization")}
_USERS = {TracerEventType.PythonUserDefined, TracerEventType.UserDefined, TracerEventType.PythonOp}


def _grouped(events: Iterable[Event], key: Callable[[Event], Any]) -> dict[Any, list[Event]]:
    groups = collections.defaultdict(list)
    for event in events:
        groups[key(event)].append(event)
    return groups


def _is_outermost(event: Event) -> bool:
    """Whether no event of its type covers it, so that times add up."""
    parent = event.parent
    while parent is not None and parent.type is not event.type:
        parent = parent.parent
    return parent is None


class Summary:
    """Formats the events of one profile."""

    def __init__(self, events: list[Event], sorted_by: SortedKeys, time_unit: str) -> None:
        if time_unit not in _NANOSECONDS:
            raise ValueError(f"Profiler.summary: time_unit must be one of {list(_NANOSECONDS)}, not {time_unit!r}")
        self._events = events
        self._unit = time_unit
        self._order = _STATISTICS[sorted_by.name[len("CPU") :]]
        self._descends = self._order is not min
        starts, ends = [event.start_ns for event in events], [event.end_ns for event in events]
        self._elapsed = max(ends, default=0) - min(starts, default=0) or 1

    def tables(self, views: Iterable[SummaryView], op_detail: bool, thread_sep: bool) -> Iterator[str]:
        """The views that have rows. Those of accelerators and of communication have none."""
        outermost = list(filter(_is_outermost, self._events))
        for view in views:
            if view is SummaryView.OverView:
                yield from self._times("Overview", outermost, lambda event: event.type.name)
            elif view is SummaryView.ModelView:
                layers = [event for event in self._events if event.type is TracerEventType.Forward]
                yield from self._times("Model", [e for e in outermost if e.type in _PHASES], lambda e: e.type.name)
                yield from self._times("Layer", layers, lambda event: event.name)
            elif view is SummaryView.OperatorView:
                ops = [event for event in outermost if event.type is TracerEventType.Operator]
                yield from self._by_thread("Operator", ops, thread_sep, op_detail)
                yield from self._amounts("Flops", lambda event: event.flops)
            elif view is SummaryView.MemoryView:
                yield from self._amounts("Allocated bytes", lambda event: event.allocated_bytes)
            elif view is SummaryView.UDFView:
                yield from self._by_thread("UserDefined", [e for e in self._events if e.type in _USERS], thread_sep)

    def _by_thread(self, title: str, events: list[Event], apart: bool, detail: bool = False) -> Iterator[str]:
        for suffix, own in _grouped(events, lambda event: f", thread {event.thread_id}" if apart else "").items():
            yield from self._times(title + suffix, own, lambda event: event.name, detail)

    def _ranked(self, events: Iterable[Event], name: Callable[[Event], str]) -> list[tuple[str, list[Event]]]:
        groups = _grouped(events, name).items()
        return sorted(groups, key=lambda item: self._order([e.duration for e in item[1]]), reverse=self._descends)

    def _row(self, name: str, events: list[Event]) -> list[Any]:
        durations = [event.duration for event in events]
        times = [*(find(durations) for find in _STATISTICS.values()), sum(event.own_duration for event in events)]
        shown = [f"{time / _NANOSECONDS[self._unit]:.3f}" for time in times]
        return [name, len(events), *shown, f"{sum(durations) / self._elapsed:.1%}"]

    def _times(
        self, title: str, events: list[Event], name: Callable[[Event], str], detail: bool = False
    ) -> Iterator[str]:
        rows = []
        for label, group in self._ranked(events, name):
            rows.append(self._row(label, group))
            inner = [child for event in group for child in event.children_node] if detail else []
            rows += [self._row(f"  {part}", children) for part, children in self._ranked(inner, name)]
        if rows:
            header = ["Name", "Calls", *_STATISTICS, "Self", "Share"]
            yield f"{title} Summary, in {self._unit}\n{format_table(header, rows)}"

    def _amounts(self, title: str, amount: Callable[[Event], int | None]) -> Iterator[str]:
        groups = _grouped(filter(amount, self._events), lambda event: event.name)
        totals = sorted(((sum(amount(e) or 0 for e in group), name) for name, group in groups.items()), reverse=True)
        if totals:
            rows = [[name, len(groups[name]), f"{total:,}"] for total, name in totals]
            yield f"{title} Summary\n{format_table(['Name', 'Calls', title], rows)}"
