"""The time of each step, and the part of it spent waiting for data."""

from __future__ import annotations

import contextlib
import time
from typing import Any

from sampan._table import format_table
from sampan.io.reader import _Pass
from sampan.profiler.recording import watching

_WARM_UP_STEPS = 10


class StepTimer:
    """Runs from its creation until `close`."""

    def __init__(self) -> None:
        # For each step: its seconds in the loader, all its seconds, and its samples.
        self._steps: list[tuple[float, float, int | None]] = []
        self._reported = self._waited = 0
        self._undo = contextlib.ExitStack()
        self._undo.enter_context(watching(_Pass, "__next__", self._add_wait))
        self._start = time.monotonic_ns()

    def _add_wait(self, loader: Any, start: int) -> None:
        self._waited += time.monotonic_ns() - start

    def step(self, samples: int | None) -> None:
        now = time.monotonic_ns()
        self._steps.append((self._waited / 1e9, max(now - self._start, 1) / 1e9, samples))
        self._start, self._waited = now, 0

    def step_info(self, unit: str) -> str:
        """The means since the last call."""
        steps, self._reported = self._steps[self._reported :], len(self._steps)
        if not steps:
            return ""
        waits, times, samples = zip(*steps)
        count, unit = (len(steps), "steps") if None in samples else (sum(samples), unit)
        reader = f" reader_cost: {sum(waits) / len(steps):.5f} s" if any(waits) else ""
        return f"{reader} batch_cost: {sum(times) / len(steps):.5f} s ips: {count / sum(times):.3f} {unit}/s"

    def close(self) -> None:
        """Prints the figures of the steps after the warm-up, if there were any."""
        self._undo.close()
        if not (steps := self._steps[_WARM_UP_STEPS:]):
            return
        waits, times, samples = zip(*steps)
        counts, unit = ((1,) * len(steps), "steps") if None in samples else (samples, "samples")
        rates = [count / seconds for count, seconds in zip(counts, times)]
        figures = {
            "reader_cost (s)": (sum(waits) / len(steps), max(waits), min(waits)),
            "batch_cost (s)": (sum(times) / len(steps), max(times), min(times)),
            f"ips ({unit}/s)": (sum(counts) / sum(times), max(rates), min(rates)),
        }
        rows = [[name, *(f"{value:.5f}" for value in values)] for name, values in figures.items()]
        print(f"Perf Summary: {sum(waits) / sum(times):.1%} of the time waits for data")
        print(format_table(["", "avg", "max", "min"], rows))
