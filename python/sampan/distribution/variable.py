"""What a transform takes and gives: the rank of one event, and the set that it lies in."""

from __future__ import annotations

from collections.abc import Sequence

from sampan import _C
from sampan._typing import Tensor
from sampan.distribution import constraint as sets


class Variable:
    def __init__(
        self, is_discrete: bool = False, event_rank: int = 0, constraint: sets.Constraint | None = None
    ) -> None:
        self.is_discrete, self.event_rank, self._constraint = is_discrete, event_rank, constraint or sets.real

    def constraint(self, value: Tensor) -> Tensor:
        """Whether each event lies in the set."""
        return self._constraint(value)


class Real(Variable):
    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, sets.real)


class Positive(Variable):
    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, sets.positive)


class Independent(Variable):
    """`base`, with more axes in one event."""

    def __init__(self, base: Variable, reinterpreted_batch_rank: int) -> None:
        super().__init__(base.is_discrete, base.event_rank + reinterpreted_batch_rank)
        self._base, self._axes = base, list(range(-reinterpreted_batch_rank, 0))

    def constraint(self, value: Tensor) -> Tensor:
        each = self._base.constraint(value)
        return each.all(self._axes) if self._axes else each


class Stack(Variable):
    """One of `vars` for each slice along an axis."""

    def __init__(self, vars: Sequence[Variable], axis: int = 0) -> None:
        rank = max(part.event_rank for part in vars)
        super().__init__(any(part.is_discrete for part in vars), rank + (-rank <= axis < 0))
        self._vars, self._axis = vars, axis

    def constraint(self, value: Tensor) -> Tensor:
        return _C.stack([part.constraint(x) for part, x in zip(self._vars, value.unbind(self._axis))], self._axis)


real, positive = Real(), Positive()
