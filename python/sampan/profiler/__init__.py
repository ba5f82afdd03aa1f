"""Where a program's time goes: a trace for Chrome or Perfetto, and tables."""

from sampan.profiler import utils
from sampan.profiler.events import TracerEventType
from sampan.profiler.profiler import (
    Profiler,
    ProfilerState,
    ProfilerTarget,
    export_chrome_tracing,
    export_protobuf,
    make_scheduler,
)
from sampan.profiler.profiler_statistic import SortedKeys, SummaryView
from sampan.profiler.result import load_profiler_result
from sampan.profiler.utils import RecordEvent

__all__ = [
    "Profiler",
    "ProfilerState",
    "ProfilerTarget",
    "RecordEvent",
    "SortedKeys",
    "SummaryView",
    "export_chrome_tracing",
    "export_protobuf",
    "load_profiler_result",
    "make_scheduler",
]
