"""Minimising a function of one vector, by BFGS or L-BFGS with a strong Wolfe line search."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable

import numpy as np

import sampan
from sampan._C import Tensor
from sampan.optimizer.quasi_newton import WolfeSearch, descent_direction, dot, largest

__all__ = ["minimize_bfgs", "minimize_lbfgs"]

Objective = Callable[[Tensor], Tensor]


class _Minimizer:
    """The iterations. A subclass estimates the inverse Hessian."""

    def __init__(self, op: str, objective: Objective, start: Tensor, estimate: Tensor | None, dtype: str) -> None:
        if dtype not in ("float32", "float64"):
            raise ValueError(f"{op}: dtype is {dtype!r}; it must be 'float32' or 'float64'")
        if not isinstance(start, Tensor) or start.ndim != 1:
            raise ValueError(f"{op}: initial_position must be a 1-D Tensor")
        if estimate is not None:
            matrix = estimate.numpy()
            is_symmetric = matrix.shape == (len(start),) * 2 and np.allclose(matrix, matrix.T)
            if not is_symmetric or np.linalg.eigvalsh(matrix)[0] <= 0:
                raise ValueError(
                    f"{op}: the inverse Hessian must be symmetric, positive definite and of the right size"
                )
        self.op, self.objective, self.position = op, objective, start.detach().astype(dtype).clone()
        self.estimate = None if estimate is None else estimate.detach().astype(dtype).clone()

    def direction(self, grad: Tensor) -> Tensor:
        raise NotImplementedError

    def learn(self, move: Tensor, change: Tensor, curvature: float) -> None:
        raise NotImplementedError

    def _along(self, direction: Tensor | float, step: float) -> tuple[float, Tensor]:
        x = (self.position + direction * step).requires_grad_()
        with sampan.enable_grad():
            value = self.objective(x)
        return float(value), sampan.grad(value, x)[0]

    def run(
        self, max_iters: int, tolerances: tuple[float, float], line_search: str, max_trials: int, first_step: float
    ) -> tuple[Tensor, ...]:
        if line_search != "strong_wolfe":
            raise NotImplementedError(f"{self.op}: line_search_fn is {line_search!r}; only 'strong_wolfe' is supported")
        (value, grad), calls = self._along(0, 0), 1
        converged = largest(grad) < tolerances[0]
        for _ in range(0 if converged else max_iters):
            direction = self.direction(grad)
            search = WolfeSearch(functools.partial(self._along, direction), direction, value, grad)
            best = search.run(first_step, max_trials, tolerances[1])
            move, change = direction * best.step, best.grad - grad
            self.position, value, grad, calls = self.position + move, best.value, best.grad, calls + search.evaluations
            if (curvature := dot(move, change)) > 0:
                self.learn(move, change, curvature)
            converged = largest(grad) < tolerances[0] or largest(direction) < tolerances[1]
            if converged or best.step == 0:
                break
        summary = sampan.full([1], converged, "bool"), sampan.full([1], calls, "int64")
        return *summary, self.position, sampan.full([], value, grad.dtype), grad


class _Dense(_Minimizer):
    estimate: Tensor

    def direction(self, grad: Tensor) -> Tensor:
        return -(self.estimate @ grad)

    def learn(self, move: Tensor, change: Tensor, curvature: float) -> None:
        image, unit = self.estimate @ change, move / curvature
        half = sampan.outer(unit, move * ((1 + dot(change, image) / curvature) / 2) - image)
        self.estimate = self.estimate + half + half.T


class _Limited(_Minimizer):
    history: deque[tuple[Tensor, Tensor, float]]

    def direction(self, grad: Tensor) -> Tensor:
        moves, changes, inverse_curvatures = zip(*self.history) if self.history else ((), (), ())
        initial = (lambda x: x) if self.estimate is None else self.estimate.matmul
        return descent_direction(grad, moves, changes, inverse_curvatures, initial)

    def learn(self, move: Tensor, change: Tensor, curvature: float) -> None:
        self.history.append((move, change, 1 / curvature))


def minimize_bfgs(
    objective_func: Objective,
    initial_position: Tensor,
    max_iters: int = 50,
    tolerance_grad: float = 1e-07,
    tolerance_change: float = 1e-09,
    initial_inverse_hessian_estimate: Tensor | None = None,
    line_search_fn: str = "strong_wolfe",
    max_line_search_iters: int = 50,
    initial_step_length: float = 1.0,
    dtype: str = "float32",
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Whether it converged, the count of calls, the position, and there the value, gradient and inverse Hessian."""
    method = _Dense("minimize_bfgs", objective_func, initial_position, initial_inverse_hessian_estimate, dtype)
    if initial_inverse_hessian_estimate is None:
        method.estimate = sampan.eye(len(initial_position), dtype=dtype)
    tolerances = tolerance_grad, tolerance_change
    results = method.run(max_iters, tolerances, line_search_fn, max_line_search_iters, initial_step_length)
    return *results, method.estimate


def minimize_lbfgs(
    objective_func: Objective,
    initial_position: Tensor,
    history_size: int = 100,
    max_iters: int = 50,
    tolerance_grad: float = 1e-08,
    tolerance_change: float = 1e-08,
    initial_inverse_hessian_estimate: Tensor | None = None,
    line_search_fn: str = "strong_wolfe",
    max_line_search_iters: int = 50,
    initial_step_length: float = 1.0,
    dtype: str = "float32",
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Whether it converged, the count of calls, the position, and there the value and gradient."""
    method = _Limited("minimize_lbfgs", objective_func, initial_position, initial_inverse_hessian_estimate, dtype)
    method.history = deque(maxlen=history_size)
    tolerances = tolerance_grad, tolerance_change
    return method.run(max_iters, tolerances, line_search_fn, max_line_search_iters, initial_step_length)
