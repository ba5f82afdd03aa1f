"""Paddle's `.paddle_trace.pb` files: for each thread, a tree of events in the protocol buffer encoding."""

from __future__ import annotations

import collections
import itertools
import os
from collections.abc import Iterator
from typing import Any

from sampan.profiler.events import Event, TracerEventType

_ALL_ONES = 2**64 - 1


def _varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value & _ALL_ONES)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _message(*values: int | bytes) -> bytes:
    return b"".join(_field(number, value) for number, value in enumerate(values, 1))


def _node(number: int, parent: int, event: Event) -> bytes:
    body = _message(event.name.encode(), event.type.value, event.start_ns, event.end_ns, os.getpid(), event.thread_id)
    return _field(2, _message(number, parent, body))


def encode(events: list[Event]) -> bytes:
    """The file for events that `nest` has ordered. It has no place for their details."""
    parts = [_message(b"1.0.2", 0)]
    for thread, own in itertools.groupby(events, lambda event: event.thread_id):
        numbers: dict[Event | None, int] = {None: 0}
        nodes = [_node(0, -1, Event("root node", TracerEventType.UserDefined, 0, 0, _ALL_ONES))]
        for event in own:
            numbers[event] = len(numbers)
            nodes.append(_node(numbers[event], numbers[event.parent], event))
        parts.append(_field(3, _message(thread) + b"".join(nodes)))
    return b"".join(parts)


def _read_varint(first: int, rest: Iterator[int]) -> int:
    number = 0
    for shift, byte in zip(range(0, 70, 7), itertools.chain([first], rest)):
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ValueError("a number does not end")


def _fields(message: bytes) -> dict[int, list[Any]]:
    fields = collections.defaultdict(list)
    rest = iter(message)
    for first in rest:
        number, wire = divmod(_read_varint(first, rest), 8)
        size = _read_varint(next(rest, 0x80), rest) if wire in (0, 2) else {1: 8, 5: 4}[wire]
        value = bytes(itertools.islice(rest, min(size, len(message)))) if wire else size
        if isinstance(value, bytes) and len(value) != size:
            raise ValueError("a field is cut off")
        fields[number].append(value)
    return fields


def decode(data: bytes) -> list[Event]:
    """The events of a file, or a ValueError."""
    events = []
    try:
        trace = _fields(data)
        trace[1][0].decode()
        for tree in map(_fields, trace[3]):
            for node in map(_fields, tree[2]):
                body = _fields(node[3][0])
                if node[2][0] != _ALL_ONES:
                    thread, start, end = int(tree[1][0]), int(body[3][0]), int(body[4][0])
                    events.append(Event(body[1][0].decode(), TracerEventType(body[2][0]), thread, start, end))
    except (LookupError, TypeError, AttributeError):
        raise ValueError("its fields are not those of a trace") from None
    return events
