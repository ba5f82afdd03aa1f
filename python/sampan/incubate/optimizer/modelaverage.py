"""The mean of the parameters over recent steps."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from sampan import _C
from sampan._C import Tensor
from sampan.framework.mode import refuse_static
from sampan.optimizer.optimizer import Optimizer, Parameters, state_dtype, stepping

# The newest steps, the earlier ones of this window, and the window before.
_SUMS = ("sum_1", "sum_2", "sum_3")
_COUNTS = ("num_accumulates", "old_num_accumulates", "num_updates")
# A sum of more terms would lose their digits.
_TERMS_PER_SUM = 16384


class ModelAverage(Optimizer):
    """Sums the parameters at each `step`, so that `apply` can put their mean over the last two windows in their place.

    A window is `average_window_rate` of all the steps so far, but between the two given lengths.
    """

    def __init__(
        self,
        average_window_rate: float,
        parameters: Parameters = None,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        name: str | None = None,
    ) -> None:
        super().__init__(0.0, parameters, name=name)
        if min_average_window > max_average_window:
            raise ValueError(f"ModelAverage: min_average_window ({min_average_window}) exceeds max_average_window")
        self.average_window, self.type = average_window_rate, "average_accumulates"
        self.min_average_window, self.max_average_window = min_average_window, max_average_window
        self._applied: list[Tensor] = []

    def _create_accumulators(self, block: None, parameters: list[Tensor]) -> None:
        for param in parameters:
            for slot in (*_SUMS, "restore"):
                self._add_accumulator(slot, param, state_dtype(param))
            for slot in _COUNTS:
                self._add_accumulator(slot, param, "int64", 0, [1])

    def _state_of(self, param: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        self._create_accumulators(None, [param])
        sums, counts = ([self._get_accumulator(slot, param) for slot in slots] for slots in (_SUMS, _COUNTS))
        return sums, counts

    @stepping()
    def step(self) -> None:
        """Add the parameters that have a gradient to the sums."""
        for param in self._state_owners.values():
            if param.stop_gradient or param.grad is None:
                continue
            (newest, earlier, last_window), counts = self._state_of(param)
            in_window, in_last_window, steps = int(counts[0]) + 1, int(counts[1]), int(counts[2]) + 1
            _C.overwrite(newest, newest + param.detach())
            window = min(self.max_average_window, int(steps * self.average_window))
            ends = in_window >= max(self.min_average_window, window)
            if ends or steps % _TERMS_PER_SUM == 0:
                _C.overwrite(last_window if ends else earlier, earlier + newest)
                _C.overwrite(newest, 0)
            if ends:
                _C.overwrite(earlier, 0)
                in_window, in_last_window = 0, in_window
            for count, value in zip(counts, (in_window, in_last_window, steps)):
                _C.overwrite(count, value)

    def minimize(  # type: ignore[override]
        self,
        loss: Tensor,
        startup_program: None = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Any] | None = None,
    ) -> None:
        """The same as `step`."""
        refuse_static("ModelAverage.minimize")
        self.step()

    @contextlib.contextmanager
    def apply(self, executor: None = None, need_restore: bool = True) -> Iterator[None]:
        """Within it the parameters are their means. Without `need_restore` they stay so until `restore`."""
        self._applied = []
        for param in self._state_owners.values():
            (newest, earlier, last_window), counts = self._state_of(param)
            if terms := int(counts[0]) + int(counts[1]):
                _C.overwrite(self._get_accumulator("restore", param), param)
                _C.overwrite(param, (newest + earlier + last_window) / terms)
                self._applied.append(param)
        try:
            yield
        finally:
            if need_restore:
                self.restore()

    def restore(self, executor: None = None) -> None:
        """Put back the parameters that `apply` replaced."""
        while self._applied:
            param = self._applied.pop()
            _C.overwrite(param, self._get_accumulator("restore", param))
