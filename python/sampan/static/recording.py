"""What layers and optimizers add to the default programs in static mode."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sampan
from sampan import _C
from sampan._C import Tensor
from sampan.framework import mode
from sampan.framework.dtypes import dtype_or_default
from sampan.static.program import Program, Step, default_main_program, default_startup_program, global_scope


def settle(x: Tensor) -> None:
    """Gives a variable that depends on no input its data now, so that it can be a parameter or a buffer."""
    main = default_main_program()
    if _C.has_data(x):
        return
    graph = main._cut([main._value_of(x)], {})
    if graph.inputs:
        raise ValueError("static mode: a parameter or a buffer cannot start from a variable that depends on an input")
    with mode.eagerly(), sampan.no_grad():
        _C.rebind(x, graph.run([])[0].clone())


def add_state(x: Tensor, initialize: Callable[[Tensor], object] | None = None) -> None:
    """Makes x last between runs. A repeated startup calls `initialize`, or else restores the values it has now."""
    settle(x)
    x.persistable = True
    default_main_program()._parameters.append(x)
    global_scope()._tensors[x.name] = default_startup_program()._initialized[x.name] = x
    if initialize is None:
        with mode.eagerly():
            first = x.detach().clone()
        default_startup_program()._resets.append(lambda: _C.overwrite(x, first))
    else:
        default_startup_program()._resets.append(lambda: initialize(x))


def initialize_at_startup(x: Tensor, initialize: Callable[[Tensor], object]) -> None:
    """Initializes x now, and again in a repeated startup."""
    with mode.eagerly():
        initialize(x)
    default_startup_program()._resets.append(lambda: initialize(x))


def shared_parameter(name: str | None, shape: Sequence[int], dtype: Any) -> Tensor | None:
    """The parameter of that name which the startup program already initializes, if any."""
    known = default_startup_program()._initialized.get(name or "")
    if known is not None and (known.shape, known.dtype) != (list(shape), dtype_or_default(dtype)):
        raise ValueError(f"create_parameter: {name} exists as {known.dtype} {list(known.shape)}, not {list(shape)}")
    return known


def record_phases(run: Callable[[bool], Tensor], statistics: Sequence[Tensor | None]) -> Tensor:
    """`run(True)`, for which a clone for testing has `run(False)`, and no write to the statistics."""
    main = default_main_program()
    written = [x for x in statistics if x is not None]
    in_test = [main._value_of(x) for x in (run(False), *written)]
    result = run(True)
    in_training = [main._value_of(x) for x in (result, *written)]
    main._test_values.update((new, old) for new, old in zip(in_training, in_test) if old < new)
    return result


def record_step(
    optimizer: Any,
    loss: Tensor,
    startup_program: Program | None,
    parameters: Iterable[Tensor | str] | None,
    no_grad_set: Iterable[Tensor | str] | None,
) -> tuple[list[Any], list[tuple[Tensor, Tensor]]]:
    """`minimize`: each run of the main program ends with a step. The gradients that it returns can be fetched."""
    main = default_main_program()
    if not isinstance(loss, Tensor) or _C.has_data(loss):
        raise TypeError("minimize: in static mode the loss must be a variable of the main program")
    value = main._value_of(loss)
    trained = [x for x in main._cut([value], {}).constants if x.persistable and not x.stop_gradient]
    if any(isinstance(x, Tensor) and not _C.has_data(x) for x in no_grad_set or ()):
        raise NotImplementedError("minimize: no_grad_set takes parameters; set stop_gradient on other variables")
    own = [x for group in optimizer._as_groups() for x in group["params"]]
    chosen, excluded = _keys(parameters or own or trained), _keys(no_grad_set or ())
    trained = [x for x in trained if {id(x), x.name} & chosen and not {id(x), x.name} & excluded]
    if not trained:
        raise ValueError("minimize: the loss depends on none of the parameters to train")
    optimizer._adopt(trained)
    with mode.eagerly():
        untrained = copy.deepcopy(optimizer.state_dict())
    (startup_program or default_startup_program())._resets.append(lambda: _reset_optimizer(optimizer, untrained))
    gradients = [main._capture.add_input(x.shape, x.dtype) for x in trained]
    main._steps.append(Step(optimizer, value, trained, [main._value_of(x) for x in gradients]))
    return [], list(zip(trained, gradients))


def _keys(items: Iterable[Tensor | str]) -> set[int | str]:
    return {item if isinstance(item, str) else id(item) for item in items}


def _reset_optimizer(optimizer: Any, untrained: dict[str, Any]) -> None:
    # A scheduler is stepped by the user, and is no part of a program.
    schedule = {key: value for key, value in optimizer.state_dict().items() if key == "LR_Scheduler"}
    optimizer.set_state_dict(untrained | schedule)
