"""Finding where a model meets NaN or infinity, and which ops run in which precision."""

from __future__ import annotations

import contextlib
import enum
import functools
import math
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import sampan
from sampan import _C
from sampan._C import Tensor
from sampan.amp.accuracy_compare import compare_accuracy, log_line
from sampan.amp.amp_lists import our_ops
from sampan.framework.dtypes import dtype_name

__all__ = [
    "DebugMode",
    "TensorCheckerConfig",
    "check_layer_numerics",
    "check_numerics",
    "collect_operator_stats",
    "compare_accuracy",
    "disable_operator_stats_collection",
    "disable_tensor_checker",
    "enable_operator_stats_collection",
    "enable_tensor_checker",
]

Observer = Callable[[str, list[Tensor | None], list[Tensor]], None]
_LARGEST_FLOAT16 = 65504.0


class DebugMode(enum.Enum):
    """What a check does: raise at NaN or infinity, report them, also report what float16 cannot hold, or report all."""

    CHECK_NAN_INF_AND_ABORT = 0
    CHECK_NAN_INF = 1
    CHECK_ALL_FOR_OVERFLOW = 2
    CHECK_ALL = 3


class _Thread(threading.local):
    def __init__(self) -> None:
        self.observers: dict[str, Observer] = {}
        self.calls: dict[str, Counter[str]] = defaultdict(Counter)


_thread = _Thread()


def _observe(purpose: str, observer: Observer | None) -> Observer | None:
    """Set or remove this thread's observer for one purpose, and return the one before."""
    earlier = _thread.observers.pop(purpose, None)
    if observer is not None:
        _thread.observers[purpose] = observer
    observers = list(_thread.observers.values())

    def tell_all(op: str, inputs: list[Tensor | None], outputs: list[Tensor]) -> None:
        for each in observers:
            each("elementwise_grad" if op == "fused" else op, inputs, outputs)

    _C.exchange_observer(_C.make_observer(tell_all) if observers else None)
    return earlier


def _check(
    tensor: Tensor, op: str, name: str, mode: DebugMode, folder: str | None = None
) -> tuple[list[int], list[float]]:
    x = tensor.detach()
    x = (x.abs() if x.is_complex() else x).astype("float64")
    counts = [int(x.isnan().sum()), int(x.isinf().sum()), int((x == 0).sum())]
    values = [float(x.max()), float(x.min()), float(x.mean())] if x.size else [math.nan] * 3
    is_bad = counts[0] + counts[1] > 0
    overflows = mode is DebugMode.CHECK_ALL_FOR_OVERFLOW and max(values[0], -values[1]) > _LARGEST_FLOAT16
    if is_bad or overflows or mode is DebugMode.CHECK_ALL:
        line = log_line(op, name, dtype_name(tensor.dtype), int(x.size), counts, values)
        if folder is not None:
            with Path(folder, "worker_cpu.0.log").open("a", encoding="utf-8") as log:
                print(line, file=log)
        if is_bad and mode is DebugMode.CHECK_NAN_INF_AND_ABORT:
            raise RuntimeError(f"{op}: {name} has {counts[0]} NaN and {counts[1]} infinite values. {line}")
        if folder is None:
            print(line)
    return counts, values


def check_numerics(
    tensor: Tensor, op_type: str, var_name: str, debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT
) -> tuple[Tensor, Tensor]:
    """Check one tensor. Returns its counts of NaN, infinity and zero, and its maximum, minimum and mean."""
    counts, values = _check(tensor, op_type, var_name, DebugMode(debug_mode))
    return sampan.to_tensor(counts, "int64"), sampan.to_tensor(values, "float32")


class TensorCheckerConfig:
    """How `enable_tensor_checker` checks the results of ops. Reports go to a log in `output_dir`, or are printed.

    `debug_step` is a range `[first, end)` of the calls to `enable_tensor_checker`, one for each training step.
    """

    def __init__(
        self,
        enable: bool,
        debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT,
        output_dir: str | None = None,
        checked_op_list: Sequence[str] | None = None,
        skipped_op_list: Sequence[str] | None = None,
        debug_step: Sequence[int] | None = None,
        stack_height_limit: int = 1,
    ) -> None:
        for argument, names in (("checked_op_list", checked_op_list), ("skipped_op_list", skipped_op_list)):
            if not isinstance(names, list | tuple | None):
                raise ValueError(f"TensorCheckerConfig: {argument} must be a list of op names, not {names!r}")
        if debug_step is not None and not (len(debug_step) == 2 and debug_step[0] < debug_step[1]):
            raise ValueError(f"TensorCheckerConfig: debug_step is {debug_step}; it must be a range [first, end]")
        self.enable, self.debug_mode, self.output_dir = enable, DebugMode(debug_mode), output_dir
        self.checked_op_list, self.skipped_op_list = checked_op_list, skipped_op_list
        self.debug_step, self.stack_height_limit = debug_step, stack_height_limit
        self.start_step = None if debug_step is None else debug_step[0]
        self.end_step = None if debug_step is None else debug_step[1]
        self.current_step_id = 0

    def update_and_check_step_id(self) -> bool:
        """Count a step, and say whether it is to be checked."""
        step, self.current_step_id = self.current_step_id, self.current_step_id + 1
        return self.enable and (self.debug_step is None or self.debug_step[0] <= step < self.debug_step[1])

    def _observer(self) -> Observer:
        checked, skipped = (our_ops(set(names or ())) for names in (self.checked_op_list, self.skipped_op_list))

        def check_outputs(op: str, _inputs: list[Tensor | None], outputs: list[Tensor]) -> None:
            if op in skipped or (checked and op not in checked):
                return
            for index, output in enumerate(outputs):
                if output.is_floating_point() or output.is_complex():
                    _check(output, op, f"output_{index}", self.debug_mode, self.output_dir)

        return check_outputs

    def start_check_nan_inf(self) -> None:
        """Check this thread's ops from now on, if `enable` is set."""
        if self.enable:
            if self.output_dir is not None:
                Path(self.output_dir).mkdir(parents=True, exist_ok=True)
            _observe("check", self._observer())

    def stop_check_nan_inf(self) -> None:
        """Stop checking."""
        disable_tensor_checker()


def enable_tensor_checker(checker_config: TensorCheckerConfig) -> None:
    """Check the result of each op on this thread, forward and backward, if the config wants this step."""
    if checker_config.update_and_check_step_id():
        checker_config.start_check_nan_inf()
    else:
        checker_config.stop_check_nan_inf()


def disable_tensor_checker() -> None:
    """Stop checking the results of ops."""
    _observe("check", None)


def check_layer_numerics(func: Callable[..., Any]) -> Callable[..., Any]:
    """Make a layer's `forward` raise at the first op that gives NaN or infinity, or if its input's gradient has any."""

    @functools.wraps(func)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not args or not isinstance(args[0], Tensor):
            raise RuntimeError("check_layer_numerics: the layer's first argument must be a Tensor")
        layer, x = type(self).__name__, args[0].clone()
        _check(x, layer, "its input", DebugMode.CHECK_NAN_INF_AND_ABORT)

        def check_gradient(grad: Tensor) -> None:
            _check(grad, layer, "its input's gradient", DebugMode.CHECK_NAN_INF_AND_ABORT)

        if x.is_floating_point() and _C.is_grad_enabled():
            x.stop_gradient = False
            x.register_hook(check_gradient)
        earlier = _observe("layer", TensorCheckerConfig(True)._observer())
        try:
            return func(self, x, *args[1:], **kwargs)
        finally:
            _observe("layer", earlier)

    return forward


def _count_call(op: str, inputs: list[Tensor | None], outputs: list[Tensor]) -> None:
    tensors = (x for x in (*inputs, *outputs) if x is not None and x.is_floating_point())
    # A number beside a half-precision tensor is a 0-d float32.
    first = min(tensors, key=lambda x: x.ndim == 0 and x.dtype == sampan.float32, default=None)
    name = "other" if first is None else dtype_name(first.dtype)
    _thread.calls[op][name if name in ("float16", "bfloat16", "float32") else "other"] += 1


def enable_operator_stats_collection() -> None:
    """Start counting this thread's ops by the dtype that they compute in."""
    _thread.calls.clear()
    _observe("count", _count_call)


def disable_operator_stats_collection() -> None:
    """Stop counting ops, and print the counts."""
    if _observe("count", None) is None:
        return
    columns = ("float16", "bfloat16", "float32", "other")
    print(f"{'op':<32}" + "".join(f"{column:>10}" for column in columns))
    for op, calls in sorted(_thread.calls.items()):
        print(f"{op:<32}" + "".join(f"{calls[column]:>10}" for column in columns))


@contextlib.contextmanager
def collect_operator_stats() -> Iterator[None]:
    """Count the ops within it by dtype, and print the counts at its end."""
    enable_operator_stats_collection()
    try:
        yield
    finally:
        disable_operator_stats_collection()
