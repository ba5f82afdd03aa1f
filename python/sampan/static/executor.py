"""Runs programs: the graph with autograd, and then the eager optimizers."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

import sampan
from sampan import _C
from sampan._C import Tensor
from sampan.framework import mode
from sampan.framework.places import PlaceLike, to_place
from sampan.static.program import Program, Scope, Step, check_scope, default_main_program

__all__ = ["Executor"]


class Executor:
    """Runs programs on a place."""

    def __init__(self, place: PlaceLike | None = None) -> None:
        self.place = to_place(place)
        if not self.place.is_cpu_place():
            raise ValueError(f"Executor: the CPU is the only device, so it cannot run on {self.place}")

    def close(self) -> None:
        """An executor holds nothing that needs releasing."""

    def run(
        self,
        program: Program | None = None,
        feed: Mapping[str, Any] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        use_prune: bool = False,
    ) -> list[Any]:
        """Runs the program once on the inputs in `feed`, and returns a copy of each variable in `fetch_list`.

        Only the inputs that the run needs must be fed. A parameter is fetched as it is after the step.
        """
        program = default_main_program() if program is None else program
        if not isinstance(program, Program):
            raise TypeError(f"Executor.run: program must be a Program, not {type(program).__name__}")
        if not isinstance(feed, Mapping | None):
            raise TypeError(f"Executor.run: feed must be a dict from names to arrays, not {type(feed).__name__}")
        if use_prune:
            raise NotImplementedError("Executor.run: use_prune is not supported; run program.clone(for_test=True)")
        check_scope("Executor.run", scope)
        fetched = _fetched(program, fetch_list)
        with mode.eagerly(), sampan.set_grad_enabled(bool(program._steps)):
            for reset in program._resets[: program._started]:
                reset()
            program._started = len(program._resets)
            results = _run(program, feed or {}, fetched)
            return [x.numpy() for x in results] if return_numpy else results


def _fetched(program: Program, item: Any) -> list[Tensor]:
    if item is None or isinstance(item, list | tuple):
        return [x for part in item or () for x in _fetched(program, part)]
    if isinstance(item, Tensor):
        return [item]
    if not isinstance(item, str):
        raise TypeError(f"Executor.run: fetch_list holds variables or names, not {type(item).__name__}")
    if not (named := [x for x in program.list_vars() if x.name == item]):
        raise ValueError(f"Executor.run: no input or parameter is named {item!r}; fetch the variable itself")
    return named[-1:]


def _fed(variable: Tensor | None, feed: Mapping[str, Any]) -> Tensor:
    if variable is None:
        raise NotImplementedError("Executor.run: a gradient can only be fetched, from the program that minimizes")
    if variable.name not in feed:
        raise ValueError(f"Executor.run: feed lacks the input {variable.name!r}")
    given = feed[variable.name]
    has_dtype = isinstance(given, np.ndarray | Tensor)
    x = sampan.to_tensor(given, None if has_dtype else variable.dtype)
    shape = [size if isinstance(size, int) else -1 for size in variable.shape]
    if x.dtype != variable.dtype or x.ndim != len(shape) or any(a not in (-1, b) for a, b in zip(shape, x.shape)):
        raise ValueError(
            f"Executor.run: the input {variable.name!r} is {variable.dtype} {shape}, "
            f"and is fed {x.dtype} {list(x.shape)}"
        )
    return x


def _lasting_writes(program: Program) -> dict[int, int]:
    writes = program._writes()
    constants = program._capture.constants() if writes else {}
    if trainable := [constants[target].name for target in writes if not constants[target].stop_gradient]:
        raise NotImplementedError(
            f"Executor.run: the program writes in place to the parameter {trainable[0]}; "
            "use an initializer, set_value or an optimizer"
        )
    return writes


def _run(program: Program, feed: Mapping[str, Any], fetched: list[Tensor]) -> list[Tensor]:
    if unknown := feed.keys() - {x.name for x in program._inputs.values()}:
        warnings.warn(f"Executor.run: feed has {min(unknown)!r}, which is no input of the program", stacklevel=3)
    wanted = {id(x): program._value_of(x) for x in fetched if not (x.persistable and _C.has_data(x))}
    gradients = {value for step in program._steps for value in step.gradients}
    outputs = list({*wanted.values(), *(step.loss for step in program._steps)} - gradients)
    graph = program._cut(outputs, _lasting_writes(program))
    values = dict(zip(outputs, graph.run([_fed(program._inputs.get(value), feed) for value in graph.inputs])))

    found = [_gradients(step, values[step.loss], step is not program._steps[-1]) for step in program._steps]
    for step, grads in zip(program._steps, found):
        for value, param, grad in zip(step.gradients, step.parameters, grads):
            values[value] = sampan.zeros_like(param) if grad is None else grad
    # These may be views of parameters, which the steps change.
    copies = {key: values[value].detach().clone() for key, value in wanted.items()}
    for step, grads in zip(program._steps, found):
        _apply(step, values[step.loss], grads)
    return [copies[id(x)] if id(x) in copies else x.detach().clone() for x in fetched]


def _gradients(step: Step, loss: Tensor, retain_graph: bool) -> list[Any]:
    trained = [x for x in step.parameters if not x.stop_gradient and not loss.stop_gradient]
    found = sampan.grad(loss, trained, retain_graph=retain_graph, allow_unused=True) if trained else []
    by_parameter = dict(zip(map(id, trained), found))
    return [by_parameter.get(id(x)) for x in step.parameters]


def _apply(step: Step, loss: Tensor, gradients: list[Any]) -> None:
    try:
        for param, grad in zip(step.parameters, gradients):
            param.grad = grad
        step.optimizer.minimize(loss, parameters=step.parameters)
    finally:
        for param in step.parameters:
            param.clear_gradient(False)
