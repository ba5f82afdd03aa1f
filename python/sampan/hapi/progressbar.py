"""The line that shows how far a loop has come."""

import numbers
import shutil
import sys
import time
from collections.abc import Iterable
from typing import Any, TextIO

__all__ = ["ProgressBar"]

_SECONDS_BETWEEN_REDRAWS = 0.05
_SECONDS_BETWEEN_LOGGED_BARS = 10


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " ".join(map(_shown, value))
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return format(value, ".4e" if 0 < abs(float(value)) <= 1e-3 else ".4f")
    return str(value)


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.0f}{unit}"


class ProgressBar:
    """With `verbose` 2 or 3, prints a line for each update. With 1, a bar: in place, or every 10 s to a file."""

    def __init__(
        self,
        num: int | None = None,
        width: int = 30,
        verbose: int = 1,
        start: bool = True,
        file: TextIO | None = None,
        name: str = "step",
    ) -> None:
        self.file = file or sys.stdout
        self.name = name
        self._num = num
        self._width = width
        self._verbose = verbose
        self._is_terminal = self.file.isatty()
        self._redraws = verbose == 1 and (self._is_terminal or "ipykernel" in sys.modules)
        self._open_columns = 0
        self.start()

    def start(self) -> None:
        """Restarts the clock."""
        self._start = self._last_shown = time.monotonic()

    def update(self, current_num: int, values: Iterable[tuple[str, Any]] = (), last: bool = False) -> None:
        """Shows that `current_num` steps are done, with named values. `last` ends a loop short of `num`."""
        now = time.monotonic()
        last = last or current_num == self._num
        pause = _SECONDS_BETWEEN_REDRAWS if self._redraws else _SECONDS_BETWEEN_LOGGED_BARS
        if not self._verbose or (self._verbose == 1 and not last and now - self._last_shown < pause):
            return
        self._last_shown = now
        pace = (now - self._start) / max(current_num, 1)
        count = f"{current_num:{len(str(self._num))}}/{self._num}" if self._num else f"{current_num:3}"
        head = f"{self.name} {count}"
        tail = "".join(f" - {key}: {_shown(value)}" for key, value in values)
        if self._verbose == 1 and self._num and not last:
            minutes, seconds = divmod(round(pace * max(self._num - current_num, 0)), 60)
            tail += f" - ETA: {minutes}:{seconds:02}"
        else:
            tail += f" - {_duration(pace)}/{self.name}"
        # A line that wraps cannot be drawn over.
        columns = shutil.get_terminal_size().columns - 1 if self._is_terminal else sys.maxsize
        line = head + self._bar(current_num, columns - len(head + tail)) + tail
        if self._redraws:
            line = (line if last else line[:columns]).ljust(self._open_columns)
            self._open_columns = 0 if last else len(line)
            print(f"\r{line}", end="\n" if last else "", file=self.file, flush=True)
        else:
            print(line, file=self.file, flush=True)

    def _bar(self, done: int, room: int) -> str:
        width = min(self._width, room - len(" []"))
        if self._verbose != 1 or not self._num or width < 5:
            return ""
        return f" [{('=' * (width * done // self._num) + '>').ljust(width, '.')[:width]}]"
