"""What a profile is made of."""

from __future__ import annotations

import dataclasses
import enum
import math
from collections.abc import Iterable

# In the order of Paddle's files.
TracerEventType = enum.Enum(
    "TracerEventType",
    "Operator Dataloader ProfileStep CudaRuntime Kernel Memcpy Memset UserDefined OperatorInner Forward Backward "
    "Optimization Communication PythonOp PythonUserDefined DygraphKernelLaunch StaticKernelLaunch",
    start=0,
)


@dataclasses.dataclass(eq=False, slots=True)
class Event:
    """A stretch of one thread's time, in nanoseconds. The details that were not asked for are None."""

    name: str
    type: TracerEventType
    thread_id: int
    start_ns: int
    end_ns: int
    input_shapes: list[list[int]] | None = None
    allocated_bytes: int | None = None
    flops: int | None = None
    parent: Event | None = dataclasses.field(default=None, repr=False)
    children_node: list[Event] = dataclasses.field(default_factory=list, repr=False)

    @property
    def duration(self) -> int:
        return self.end_ns - self.start_ns

    @property
    def own_duration(self) -> int:
        return self.duration - sum(child.duration for child in self.children_node)


def nest(events: Iterable[Event]) -> list[Event]:
    """The events by thread and time, each linked to the shortest one that covers it."""
    ordered = sorted(events, key=lambda event: (event.thread_id, event.start_ns, -event.end_ns))
    parent = None
    for event in ordered:
        while parent is not None and (parent.thread_id != event.thread_id or parent.end_ns < event.end_ns):
            parent = parent.parent
        if parent is not None:
            parent.children_node.append(event)
        event.parent, parent = parent, event
    return ordered


def count_flops(op: str, inputs: list[list[int]], outputs: list[list[int]]) -> int:
    """Twice the multiply-adds of a product, a convolution or attention that ran as one kernel. Other ops count as 0."""
    if not outputs or len(inputs) < 2 or not all(map(math.prod, inputs[:2] + outputs[:1])):
        return 0
    x, y, result = inputs[0], inputs[1], outputs[0]
    if op == "matmul" and len(x) > 1 and len(result) > 1:
        return 2 * math.prod(result) * (x[-1] * x[-2] // result[-2])  # whether or not x is transposed
    if op in ("matmul", "linear"):
        return 2 * math.prod(result) * x[-1]
    if op == "attention":
        return 2 * (math.prod(x) + math.prod(result)) * y[1]
    if op == "convolution":
        return 2 * math.prod(result) * math.prod(y[1:])
    if op == "convolution_transpose":
        return 2 * math.prod(x) * math.prod(y[1:])
    if op == "convolution_weight_grad":
        return 2 * math.prod(y) * math.prod(result[1:])
    return 0
