"""Programs: the ops that static mode has recorded, and the optimizer steps that follow them."""

from __future__ import annotations

import contextlib
import copy
import functools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import sampan
from sampan import _C
from sampan._C import Tensor
from sampan.framework import mode
from sampan.framework.dtypes import DTypeLike, dtype_or_default
from sampan.static.input import InputSpec

__all__ = ["Program", "data", "default_main_program", "default_startup_program", "global_scope", "program_guard"]


class Step(NamedTuple):
    """A call of `minimize`. The loss and the gradients are value numbers."""

    optimizer: Any
    loss: int
    parameters: list[Tensor]
    gradients: list[int]


class Program:
    """A graph that grows as ops are called in static mode, and that an `Executor` runs."""

    def __init__(self) -> None:
        self._inputs: dict[int, Tensor] = {}
        self._parameters: list[Tensor] = []
        self._steps: list[Step] = []
        # By value, what stands for it outside training.
        self._test_values: dict[int, int] = {}
        self._is_for_test = False
        # A clone shares the capture, and has just the writes that were made before it.
        self._cloned_writes: dict[int, int] | None = None
        # As a startup program: what restores each tensor or optimizer, and how many of these a run has passed.
        self._resets: list[Callable[[], object]] = []
        self._started = 0
        self._initialized: dict[str, Tensor] = {}

    @functools.cached_property
    def _capture(self) -> Any:
        return _C.OpenCapture()

    def clone(self, for_test: bool = False) -> Program:
        """The program so far, with the same parameters. `for_test` drops its steps, dropout and batch statistics."""
        twin = copy.copy(self)
        twin._inputs, twin._parameters, twin._resets = dict(self._inputs), list(self._parameters), list(self._resets)
        twin._is_for_test = for_test or self._is_for_test
        twin._steps = [] if for_test else list(self._steps)
        twin._cloned_writes = self._writes()
        if for_test:
            twin._cloned_writes = {k: v for k, v in twin._cloned_writes.items() if v not in self._test_values}
        return twin

    def global_block(self) -> Program:
        """The program itself, as it has one block."""
        return self

    def all_parameters(self) -> list[Tensor]:
        """The parameters that were made in the program, or that it reads."""
        return [x for x in self._state() if isinstance(x, sampan.nn.Parameter)]

    def list_vars(self) -> list[Tensor]:
        """The variables that have names: parameters, buffers and inputs."""
        return [*self._state(), *self._inputs.values()]

    def state_dict(self, mode: str = "all", scope: Scope | None = None) -> dict[str, Any]:
        """By name, the parameters and buffers (`param`), the optimizers' tensors (`opt`) or both."""
        if mode not in ("param", "opt", "all"):
            raise ValueError(f"Program.state_dict: mode must be 'param', 'opt' or 'all', not {mode!r}")
        check_scope("Program.state_dict", scope)
        state = {} if mode == "opt" else {x.name: x for x in self._state()}
        for step in self._steps if mode != "param" else ():
            with sampan.framework.mode.eagerly():
                state |= {k: v for k, v in step.optimizer.state_dict().items() if k != "LR_Scheduler"}
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any], scope: Scope | None = None) -> None:
        """Gives parameters and buffers the values under their names. State that does not fit changes nothing."""
        check_scope("Program.set_state_dict", scope)
        tensors = self.state_dict("param")
        if others := [name for name in state_dict if name not in tensors]:
            raise ValueError(
                f"Program.set_state_dict: {others[0]!r} is no parameter or buffer of the program; "
                "an optimizer's state goes to its own set_state_dict"
            )
        with mode.eagerly():
            values = {name: sampan.to_tensor(value) for name, value in state_dict.items()}
            for name, value in values.items():
                if (value.shape, value.dtype) != (tensors[name].shape, tensors[name].dtype):
                    raise ValueError(
                        f"Program.set_state_dict: {name} is {tensors[name].dtype} {list(tensors[name].shape)}, "
                        f"and the value is {value.dtype} {list(value.shape)}"
                    )
            for name, value in values.items():
                tensors[name].set_value(value)

    def __copy__(self) -> Program:
        twin = object.__new__(Program)
        vars(twin).update(vars(self), _capture=self._capture)
        return twin

    def __reduce__(self) -> NoReturn:
        raise NotImplementedError("Program: it cannot be saved or deep-copied; use state_dict, clone or jit.save")

    def _state(self) -> list[Tensor]:
        read = [x for x in self._capture.constants().values() if x.persistable]
        return list({id(x): x for x in (*self._parameters, *read)}.values())

    def _value_of(self, x: Tensor) -> int:
        # A view whose base was written is recorded anew.
        with mode.recording(self._capture):
            return self._capture.value_of(x)

    def _writes(self) -> dict[int, int]:
        """The value that a run leaves in each parameter or buffer that it writes."""
        if self._cloned_writes is not None:
            return self._cloned_writes
        with mode.recording(self._capture):
            latest = {k: self._capture.value_of(x) for k, x in self._capture.constants().items() if x.persistable}
        return {target: value for target, value in latest.items() if value != target}

    def _cut(self, outputs: list[int], writes: dict[int, int]) -> Any:
        return self._capture.cut(outputs, writes, self._test_values if self._is_for_test else {})


class Scope:
    """Finds the parameters and buffers of static mode by name."""

    def __init__(self) -> None:
        self._tensors: weakref.WeakValueDictionary[str, Tensor] = weakref.WeakValueDictionary()

    def find_var(self, name: str) -> Tensor | None:
        """The tensor of that name, or None."""
        return self._tensors.get(name)


_main, _startup, _scope = Program(), Program(), Scope()


def global_scope() -> Scope:
    """The scope of all programs."""
    return _scope


def check_scope(op: str, scope: Scope | None) -> None:
    if scope is not None and scope is not _scope:
        raise NotImplementedError(f"{op}: a scope other than global_scope() is not supported")


def default_main_program() -> Program:
    """The program that static mode records into."""
    return _main


def default_startup_program() -> Program:
    """The program that initializes the parameters made in static mode."""
    return _startup


def enable_static() -> None:
    """From now on this thread's ops are recorded into the default main program."""
    mode.record_into(_main._capture)


def _set_defaults(main: Program, startup: Program) -> None:
    global _main, _startup
    if mode.in_static_mode():
        mode.record_into(main._capture)
    _main, _startup = main, startup


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """A block in which these are the default programs."""
    startup = _startup if startup_program is None else startup_program
    for program in (main_program, startup):
        if not isinstance(program, Program):
            raise TypeError(f"program_guard: expected a Program, not {type(program).__name__}")
    if main_program._cloned_writes is not None:
        raise NotImplementedError("program_guard: a clone cannot be added to")
    before = _main, _startup
    _set_defaults(main_program, startup)
    try:
        yield
    finally:
        _set_defaults(*before)


def data(name: str, shape: Sequence[int | None], dtype: DTypeLike | None = None, lod_level: int = 0) -> Tensor:
    """An input of the main program, fed under `name`. A size of None or -1 may differ between runs."""
    if not mode.in_static_mode():
        raise AssertionError("static.data: it needs static mode; call enable_static() first")
    if not isinstance(name, str):
        raise TypeError(f"static.data: name must be a string, not {type(name).__name__}")
    if lod_level:
        raise NotImplementedError("static.data: lod_level is not supported")
    x = _main._capture.add_input(InputSpec(shape).shape, dtype_or_default(dtype))
    x.name = name
    _main._inputs[_main._value_of(x)] = x
    return x
