"""What BFGS and L-BFGS share, after chapters 3 and 7 of Nocedal and Wright's Numerical Optimization."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sampan import _C
from sampan._C import Tensor

# How much of the decrease that the slope promises a step must give, and how much of the slope may remain.
_DECREASE, _CURVATURE = 1e-4, 0.9


def dot(x: Tensor, y: Tensor) -> float:
    return float((x * y).sum())


def largest(x: Tensor) -> float:
    return float(x.abs().max()) if x.size else 0.0


def descent_direction(
    grad: Tensor,
    moves: Sequence[Tensor],
    changes: Sequence[Tensor],
    inverse_curvatures: Sequence[float | Tensor],
    initial: Callable[[Tensor], Tensor],
) -> Tensor:
    """Minus the gradient times the inverse Hessian that past moves, and the changes of the gradient in them, imply."""
    history = [(move, change, float(rho)) for move, change, rho in zip(moves, changes, inverse_curvatures)]
    direction, shares = -grad, []
    # A step of SGD subtracts a multiple in place, in one pass.
    for move, change, rho in reversed(history):
        shares.append(rho * dot(move, direction))
        _C.sgd_step(direction, change, shares[-1], 0)
    direction = initial(direction)
    for (move, change, rho), share in zip(history, reversed(shares)):
        _C.sgd_step(direction, move, rho * dot(change, direction) - share, 0)
    return direction


class Trial(NamedTuple):
    """The objective at one step along the line."""

    step: float
    value: float
    grad: Tensor
    slope: float


def _cubic_minimum(a: Trial, b: Trial, low: float, high: float) -> float:
    """Where in `[low, high]` the cubic with those values and slopes is least, or the middle if it has no minimum."""
    try:
        bend = a.slope + b.slope - 3 * (a.value - b.value) / (a.step - b.step)
        root = math.copysign(math.sqrt(bend * bend - a.slope * b.slope), b.step - a.step)
        best = b.step - (b.step - a.step) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        best = math.nan
    return (low + high) / 2 if math.isnan(best) else min(max(best, low), high)


class WolfeSearch:
    """Looks along `direction` for a step that meets the strong Wolfe conditions. A NaN counts as too far."""

    def __init__(
        self, objective: Callable[[float], tuple[float, Tensor]], direction: Tensor, value: float, grad: Tensor
    ) -> None:
        self.objective, self.direction = objective, direction
        self.start = Trial(0.0, value, grad, dot(grad, direction))
        self.evaluations = 0

    def _try(self, step: float) -> Trial:
        self.evaluations += 1
        value, grad = self.objective(step)
        return Trial(step, value, grad, dot(grad, self.direction))

    def _decreases(self, trial: Trial) -> bool:
        return trial.value <= self.start.value + _DECREASE * trial.step * self.start.slope and math.isfinite(
            trial.slope
        )

    def _is_flat(self, trial: Trial) -> bool:
        return abs(trial.slope) <= -_CURVATURE * self.start.slope

    def run(self, step: float, max_trials: int = 25, tolerance: float = 1e-9) -> Trial:
        """The best trial. It goes further until it has passed a minimum, and then closes in on that."""
        last, trial = self.start, self._try(step)
        while True:
            if not self._decreases(trial) or (self.evaluations > 2 and trial.value >= last.value):
                return self._close_in(last, trial, max_trials, tolerance)
            if self._is_flat(trial) or self.evaluations > max_trials:
                return trial
            if trial.slope >= 0:
                return self._close_in(last, trial, max_trials, tolerance)
            further = _cubic_minimum(last, trial, trial.step + (trial.step - last.step) / 100, 10 * trial.step)
            last, trial = trial, self._try(further)

    def _close_in(self, best: Trial, other: Trial, max_trials: int, tolerance: float) -> Trial:
        if other.value < best.value and math.isfinite(other.slope):
            best, other = other, best
        reach, stalled = largest(self.direction), False
        while self.evaluations <= max_trials and abs(other.step - best.step) * reach >= tolerance:
            low, high = sorted((best.step, other.step))
            step, margin = _cubic_minimum(best, other, low, high), (high - low) / 10
            # A trial near an end shrinks the interval little. One is allowed, but not two in a row.
            inner = min(max(step, low + margin), high - margin)
            stalled = step != inner and not stalled and low < step < high
            trial = self._try(step if stalled else inner)
            if not self._decreases(trial) or trial.value >= best.value:
                other = trial
                if trial.value < best.value and math.isfinite(trial.slope):
                    best, other = other, best
            elif self._is_flat(trial):
                return trial
            else:
                best, other = trial, best if trial.slope * (other.step - best.step) >= 0 else other
        return best
