"""The base class of optimizers: parameter groups, the learning rate, clipping, weight decay and state."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, ClassVar

import sampan
from sampan import _C
from sampan._C import Tensor
from sampan.framework.mode import eagerly, in_static_mode, refuse_static
from sampan.nn.clip import ClipGradBase, ParamsGrads
from sampan.optimizer.lr import LRScheduler
from sampan.regularizer import L2Decay, WeightDecayRegularizer
from sampan.utils import unique_name

__all__ = ["Optimizer"]

Parameters = Iterable[Tensor] | Iterable[dict[str, Any]] | None
WeightDecay = float | WeightDecayRegularizer | None
Options = dict[str, Any]

_MASTER = "_fp32_master"


class Optimizer:
    """Updates parameters from their gradients.

    `parameters` holds tensors, or dicts with `params` and options for that group. A group's `learning_rate` multiplies
    the optimizer's. As in Paddle, joining a group discards the learning rate and regularizer of a `ParamAttr`.

    A subclass overrides `step`, or `_create_accumulators` and `_append_optimize_op`.
    """

    # The options that a group may override. Each has its default in the attribute `_<option>`.
    _group_options: ClassVar[tuple[str, ...]] = ()
    _groups_keep_regularizers = False
    _multi_precision = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A rule written as _append_optimize_op replaces the fused one that its class inherits.
        if "_append_optimize_op" in vars(cls) and "_step_parameter" not in vars(cls):
            cls._step_parameter = Optimizer._step_parameter  # type: ignore[method-assign]

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        parameters: Parameters = None,
        weight_decay: WeightDecay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        kind = type(self).__name__
        if not isinstance(learning_rate, (Real, LRScheduler)):
            raise TypeError(f"{kind}: learning_rate must be a number or an LRScheduler, not {type(learning_rate)}")
        if parameters is None and in_static_mode():
            parameters = []
        if parameters is None:
            raise AttributeError(f"{kind}: parameters is required, such as parameters=model.parameters()")
        if isinstance(parameters, (Tensor, Mapping)) or not isinstance(parameters, Iterable):
            raise TypeError(
                f"{kind}: parameters must be a list of tensors or of dicts, not {type(parameters).__name__}"
            )
        if grad_clip is not None and not callable(grad_clip):
            raise TypeError(f"{kind}: grad_clip must be an object such as nn.ClipGradByGlobalNorm(1.0)")
        self._learning_rate = learning_rate if isinstance(learning_rate, LRScheduler) else float(learning_rate)
        self.regularization = _as_regularizer(weight_decay)
        self._grad_clip, self._name = grad_clip, name
        self._accumulators: dict[str, dict[str, Tensor]] = defaultdict(dict)
        self._already_create_accumulator: set[str] = set()
        self._master_weights: dict[str, Tensor] = {}
        self._auxiliary_vars: dict[str, Any] = {}
        self._state_names: dict[int, str] = {}
        self._state_owners: dict[str, Tensor] = {}
        self._groups_by_name: dict[str, dict[str, Any]] = {}
        self._parameter_list: list[Any] = list(parameters)
        self._param_groups: list[Any] = []
        if self._parameter_list and isinstance(self._parameter_list[0], dict):
            for group in self._parameter_list:
                self._add_param_group(dict(group))
            self._parameter_list = self._param_groups
        else:
            self._param_groups = self._parameter_list
            self._adopt(self._parameter_list)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._state_names = {id(param): name for name, param in self._state_owners.items()}

    # Parameters

    def _adopt(self, params: list[Tensor]) -> None:
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"{type(self).__name__}: a parameter must be a Tensor, not {type(param).__name__}")
            self._state_name(param)

    def _state_name(self, param: Tensor) -> str:
        """The name under which a parameter's state is kept: its own, unless another parameter here has that too."""
        name = self._state_names.get(id(param))
        if name is None:
            name = param.name = param.name or unique_name.generate("eager_tmp")
            if name in self._state_owners:
                name = f"{name}@{len(self._state_owners)}"
            self._state_names[id(param)], self._state_owners[name] = name, param
        return name

    def _add_param_group(self, param_group: dict[str, Any]) -> None:
        params = param_group.get("params")
        if params is None or isinstance(params, set):
            raise TypeError(f"{type(self).__name__}: a parameter group needs a list of tensors as 'params'")
        params = param_group["params"] = [params] if isinstance(params, Tensor) else list(params)
        if not {id(param) for group in self._as_groups() for param in group["params"]}.isdisjoint(map(id, params)):
            raise ValueError(f"{type(self).__name__}: a parameter appears in more than one group")
        self._adopt(params)
        for param in params:
            self._groups_by_name[self._state_name(param)] = param_group
            attributes = getattr(param, "optimize_attr", {})
            param.optimize_attr = {**attributes, "learning_rate": param_group.get("learning_rate", 1.0)}
            if not self._groups_keep_regularizers:
                param.regularizer = None
        self._param_groups[:] = [*self._as_groups(), param_group]

    def _as_groups(self) -> list[dict[str, Any]]:
        groups = self._param_groups
        return groups if not groups or isinstance(groups[0], dict) else [{"params": list(groups)}]

    def _group_of(self, param: Tensor) -> dict[str, Any]:
        return self._groups_by_name.get(self._state_name(param), {})

    def _resolve_options(self, group: Mapping[str, Any]) -> Options:
        options = {key: group.get(key, getattr(self, f"_{key}")) for key in ("grad_clip", *self._group_options)}
        decay = group.get("weight_decay")
        options["regularizer"] = self.regularization if decay is None else _as_regularizer(decay)
        return options

    # The learning rate

    def get_lr(self) -> float:
        """The learning rate of the next step."""
        rate = self._learning_rate
        return float(rate() if isinstance(rate, LRScheduler) else rate)

    def set_lr(self, value: float) -> None:
        """Sets a learning rate that has no scheduler."""
        if not isinstance(value, Real):
            raise TypeError(f"set_lr: value must be a number, not {type(value).__name__}")
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("set_lr: a scheduler sets this optimizer's learning rate; use set_lr_scheduler")
        self._learning_rate = float(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Takes the learning rate from `scheduler` from now on."""
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"set_lr_scheduler: expected an LRScheduler, not {type(scheduler).__name__}")
        self._learning_rate = scheduler

    def _global_learning_rate(self, program: None = None) -> Tensor:
        return sampan.full([], self.get_lr(), "float32")

    def _create_param_lr(self, param_and_grad: Sequence[Tensor]) -> Tensor:
        param = param_and_grad[0]
        return sampan.full([], self.get_lr() * _rate_factor(param), state_dtype(param))

    # Stepping

    def step(self) -> None:
        """Updates each trainable parameter that has a gradient."""
        refuse_static("Optimizer.step")
        for index, group in enumerate(self._as_groups()):
            self._apply_optimize(None, None, _with_gradients(self._step_sparse_gradients(group)), index)

    def _step_sparse_gradients(self, group: dict[str, Any]) -> Iterable[Tensor]:
        """Steps the parameters that need no dense gradient, and returns the others."""
        return group["params"]

    def _apply_optimize(
        self, loss: Tensor | None, startup_program: None, params_grads: ParamsGrads, param_group_idx: int = 0
    ) -> list[Any]:
        refuse_static("Optimizer.apply_gradients")
        groups = self._as_groups()
        options = self._resolve_options(groups[param_group_idx] if groups else {})
        rate = self.get_lr()
        with stepping():
            if options["grad_clip"] is not None:
                params_grads = options["grad_clip"](params_grads)
            self._create_accumulators(None, [param for param, _ in params_grads])
            for param, grad in params_grads:
                regularizer = getattr(param, "regularizer", None) or options["regularizer"]
                l2 = 0.0
                if type(regularizer) is L2Decay:
                    l2 = float(regularizer._coeff)
                elif regularizer is not None:
                    grad = grad + regularizer(param, grad, None)
                self._step_parameter(param, grad, rate * _rate_factor(param), l2, options)
            self._finish_update(None, params_grads)
        return []

    def _step_parameter(self, param: Tensor, grad: Tensor, rate: float, l2: float, options: Options) -> None:
        """Steps one parameter along `grad + l2 * param`."""
        self._append_optimize_op(None, (param, grad + l2 * param if l2 else grad))

    def append_regularization_ops(
        self, parameters_and_grads: ParamsGrads, regularization: WeightDecayRegularizer | None = None
    ) -> ParamsGrads:
        """Adds to each gradient the term of its parameter's regularizer, or else of `regularization`."""
        pairs = []
        for param, grad in parameters_and_grads:
            regularizer = getattr(param, "regularizer", None) or regularization
            pairs.append(
                (param, grad + regularizer(param.detach(), grad) if regularizer and grad is not None else grad)
            )
        return pairs

    def _create_accumulators(self, block: None, parameters: list[Tensor]) -> None:
        """Called before each step, to add the state that `parameters` still lack."""

    def _append_optimize_op(self, block: None, param_and_grad: Sequence[Tensor]) -> None:
        """Steps one parameter along a gradient that has been clipped and regularised."""
        raise NotImplementedError(f"{type(self).__name__} defines neither step nor _append_optimize_op")

    def _finish_update(self, block: None, parameters_and_grads: ParamsGrads) -> None:
        """Called after each step."""

    def backward(
        self,
        loss: Tensor,
        startup_program: None = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Any] | None = None,
        callbacks: None = None,
    ) -> ParamsGrads:
        """The `(parameter, gradient)` pairs that `loss.backward()` has left; it does not run that itself."""
        refuse_static("Optimizer.backward")
        if callbacks:
            raise NotImplementedError("Optimizer.backward: callbacks belong to static programs")
        excluded = {item if isinstance(item, str) else id(item) for item in no_grad_set or ()}
        params = parameters or [param for group in self._as_groups() for param in group["params"]]
        return _with_gradients(param for param in params if excluded.isdisjoint((id(param), param.name)))

    def apply_gradients(self, params_grads: ParamsGrads) -> list[Any]:
        """Steps along the given `(parameter, gradient)` pairs, each with the options of its group."""
        indices = {id(param): index for index, group in enumerate(self._as_groups()) for param in group["params"]}
        by_group = defaultdict(list)
        for param, grad in params_grads:
            if grad is not None:
                by_group[indices.get(id(param), 0)].append((param, grad))
        for index, pairs in by_group.items():
            self._apply_optimize(None, None, pairs, index)
        return []

    def minimize(
        self,
        loss: Tensor,
        startup_program: None = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Any] | None = None,
    ) -> tuple[list[Any], ParamsGrads]:
        """`step` for some or all parameters, after `loss.backward()`. The second result lists what it applied.

        In static mode it makes each run of the main program compute the gradients, and step.
        """
        if in_static_mode():
            return sampan.static.recording.record_step(self, loss, startup_program, parameters, no_grad_set)
        params_grads = self.backward(loss, startup_program, parameters, no_grad_set)
        return self.apply_gradients(params_grads), params_grads

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Zeroes the gradients of the trainable parameters, or drops them."""
        for group in self._as_groups():
            for param in group["params"]:
                if not param.stop_gradient:
                    param.clear_gradient(set_to_zero)

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """The same as `clear_grad`."""
        self.clear_grad(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients of the trainable parameters, or zeroes them."""
        self.clear_grad(not set_to_none)

    # State

    def _add_accumulator(
        self,
        name: str,
        param: Tensor,
        dtype: Any = None,
        fill_value: float = 0.0,
        shape: Sequence[int] | None = None,
        type: None = None,
        device: Any = None,
    ) -> Tensor:
        """A parameter's state called `name`, created if it has none yet."""
        slots, owner = self._accumulators[name], self._state_name(param)
        if owner not in slots:
            slots[owner] = sampan.full(param.shape if shape is None else shape, fill_value, dtype or param.dtype)
        return slots[owner]

    def _get_accumulator(self, name: str, param: Tensor) -> Tensor:
        owner = self._state_name(param)
        if owner not in self._accumulators.get(name, ()):
            raise KeyError(f"{type(self).__name__}: {owner} has no accumulator {name!r}")
        return self._accumulators[name][owner]

    _get_accumulator_master = _get_accumulator

    def _is_dtype_fp16_or_bf16(self, dtype: Any) -> bool:
        return dtype in (sampan.float16, sampan.bfloat16)

    def _set_auxiliary_var(self, key: str, val: Any) -> None:
        self._auxiliary_vars[key] = val

    def _get_auxiliary_var(self, key: str) -> Any:
        return self._auxiliary_vars.get(key)

    def _create_master_weight(self, param: Tensor) -> Tensor:
        """The float32 copy in which a half-precision parameter is trained. The two share their accumulators."""
        owner = self._state_name(param)
        if owner not in self._master_weights:
            master = self._master_weights[owner] = param.detach().astype("float32")
            master.name = f"{owner}{_MASTER}_0"
        master = self._master_weights[owner]
        self._state_names[id(master)] = owner
        return master

    def get_opti_var_name_list(self) -> list[str]:
        """The names of the accumulators."""
        return [key for key, value in self.state_dict().items() if isinstance(value, Tensor)]

    def state_dict(self) -> dict[str, Any]:
        """The accumulators, keyed as in `linear_0.w_0_moment1_0`, the master weights and the scheduler's state."""
        state: dict[str, Any] = {}
        for slot, tensors in self._accumulators.items():
            for owner, tensor in tensors.items():
                tensor.name = f"{owner}{_MASTER}_0_{slot}_0" if owner in self._master_weights else f"{owner}_{slot}_0"
                state[tensor.name] = tensor
        if self._master_weights:
            state["master_weights"] = dict(self._master_weights)
        if isinstance(self._learning_rate, LRScheduler):
            state["LR_Scheduler"] = self._learning_rate.state_dict()
        return state

    def _split_state_key(self, key: str) -> tuple[str, str] | None:
        """The parameter and the slot of an accumulator. The numbers that Paddle appends vary from run to run."""
        stem = re.sub(rf"{_MASTER}_\d+|_\d+$", "", key)
        for cut in reversed(range(len(stem))):
            if stem[cut] == "_" and stem[:cut] in self._state_owners:
                return stem[:cut], stem[cut + 1 :]
        return None

    def _read_accumulators(self, state_dict: Mapping[str, Any]) -> dict[str, dict[str, Tensor]]:
        keys = [key for key in state_dict if key not in ("LR_Scheduler", "master_weights")]
        saved: dict[str, dict[str, Tensor]] = defaultdict(dict)
        foreign = []
        for key in keys:
            if (parts := self._split_state_key(key)) is None:
                foreign.append(key)
            else:
                saved[parts[0]][parts[1]] = sampan.to_tensor(state_dict[key]).detach()
        if foreign:
            message = f"set_state_dict: {len(foreign)} entries, such as {foreign[0]!r}, name no parameter here"
            if not saved:
                raise ValueError(
                    f"{message}, where the names begin {list(self._state_owners)[:1]}. Layers are numbered as they are "
                    "created; to build a model twice with the same names, use utils.unique_name.guard()"
                )
            warnings.warn(message, stacklevel=3)
        return saved

    @eagerly()
    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restores what `state_dict` gave, matching parameters by name. State that does not fit changes nothing."""
        saved = self._read_accumulators(state_dict)
        masters = {
            owner: sampan.to_tensor(value).detach().astype("float32")
            for owner, value in state_dict.get("master_weights", {}).items()
            if owner in self._state_owners and self._multi_precision
        }
        self._create_accumulators(None, [self._state_owners[owner] for owner in saved])
        for slot, tensors in self._accumulators.items():
            for owner in saved.keys() & tensors.keys():
                if slot not in saved[owner]:
                    raise ValueError(f"set_state_dict: {type(self).__name__} needs {owner}_{slot}, which is missing")
                saved[owner][slot] = _fitted(f"{owner}_{slot}", saved[owner][slot], tensors[owner])
        for owner, value in masters.items():
            _fitted(f"the master weight of {owner}", value, self._state_owners[owner])
        if isinstance(self._learning_rate, LRScheduler):
            if "LR_Scheduler" not in state_dict:
                raise ValueError("set_state_dict: this optimizer has a scheduler, but the state has no LR_Scheduler")
            self._learning_rate.set_state_dict(state_dict["LR_Scheduler"])

        for tensors in self._accumulators.values():
            tensors.clear()
        for owner, slots in saved.items():
            for slot, value in slots.items():
                self._accumulators[slot][owner] = value
        self._already_create_accumulator &= saved.keys()
        for master in self._master_weights.values():
            self._state_names.pop(id(master), None)
        self._master_weights = masters

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """The same as `set_state_dict`."""
        self.set_state_dict(state_dict)


class FusedOptimizer(Optimizer):
    """An optimizer whose rule is one kernel, which also applies L2 decay."""

    # Whether rows that a sparse gradient does not touch stay as they are, with their state.
    _lazy_mode = False

    def _create_accumulators(self, block: None, parameters: list[Tensor]) -> None:
        for param in parameters:
            name = self._state_name(param)
            if name not in self._already_create_accumulator:
                self._add_state(param)
                self._already_create_accumulator.add(name)

    def _add_state(self, param: Tensor) -> None:
        """Adds the accumulators of one parameter."""

    def _run_kernel(
        self, param: Tensor, weight: Tensor, grad: Tensor, rate: float, l2: float, options: Options
    ) -> None:
        """Steps `weight`, which is `param` or its master copy."""
        raise NotImplementedError

    def _slots(self, param: Tensor, *names: str) -> list[Tensor]:
        owner = self._state_name(param)
        return [self._accumulators[name][owner] for name in names]

    def _sparse_gradient(self, param: Tensor, options: Options) -> list[Tensor]:
        """The ids and the rows of a gradient that may be applied to those rows alone, or nothing."""
        is_plain = not (options["regularizer"] or getattr(param, "regularizer", None))
        return _C.row_gradient(param) if is_plain and not self._has_master(param) else []

    def _has_master(self, param: Tensor) -> bool:
        return self._multi_precision and self._is_dtype_fp16_or_bf16(param.dtype)

    def _step_sparse_gradients(self, group: dict[str, Any]) -> Iterable[Tensor]:
        if not self._lazy_mode or type(self)._step_parameter is not FusedOptimizer._step_parameter:
            return group["params"]
        options, dense = self._resolve_options(group), []
        for param in {id(param): param for param in group["params"] if not param.stop_gradient}.values():
            if options["grad_clip"] is None and (found := self._sparse_gradient(param, options)):
                with stepping():
                    self._create_accumulators(None, [param])
                    self._step_rows(param, found[0], found[1], self.get_lr() * _rate_factor(param), options)
            else:
                dense.append(param)
        return dense

    def _step_rows(self, param: Tensor, ids: Tensor, grad: Tensor, rate: float, options: Options) -> None:
        """Runs the kernel on some rows of the parameter, which stand in for it and its state meanwhile."""
        owner, weight = self._state_name(param), param.detach()
        tables = [(slots, slots[owner]) for slots in self._accumulators.values() if owner in slots]
        tables = [(slots, table) for slots, table in tables if table.shape == param.shape]
        rows = weight[ids]
        try:
            for slots, table in tables:
                slots[owner] = table[ids]
            self._run_kernel(param, rows, grad, rate, 0.0, options)
            weight[ids] = rows
            for slots, table in tables:
                table[ids] = slots[owner]
        finally:
            for slots, table in tables:
                slots[owner] = table

    def _step_parameter(self, param: Tensor, grad: Tensor, rate: float, l2: float, options: Options) -> None:
        if self._lazy_mode and options["grad_clip"] is not None and (found := self._sparse_gradient(param, options)):
            self._step_rows(param, found[0], grad[found[0]], rate, options)
        elif self._has_master(param):
            master = self._create_master_weight(param)
            self._run_kernel(param, master, grad, rate, l2, options)
            _C.overwrite(param, master.astype(param.dtype))
        else:
            self._run_kernel(param, param, grad, rate, l2, options)

    def _append_optimize_op(self, block: None, param_and_grad: Sequence[Tensor]) -> None:
        param, grad = param_and_grad
        options = self._resolve_options(self._group_of(param))
        FusedOptimizer._step_parameter(self, param, grad, self.get_lr() * _rate_factor(param), 0.0, options)


@contextlib.contextmanager
def stepping() -> Iterator[None]:
    """Within it, ops have no history and `auto_cast` does not round them."""
    autocast = _C.exchange_autocast(None)
    try:
        with sampan.no_grad():
            yield
    finally:
        _C.exchange_autocast(autocast)


def state_dtype(param: Tensor) -> Any:
    return sampan.float32 if param.dtype in (sampan.float16, sampan.bfloat16) else param.dtype


def check_range(optimizer: Optimizer, low: float, high: float, *names: str) -> None:
    """Each of these options must lie in `[low, high)`, for every group."""
    for group in (*optimizer._as_groups(), {}):
        options = optimizer._resolve_options(group)
        for name in names:
            if options[name] is None or not low <= float(options[name]) < high:
                kind = type(optimizer).__name__
                raise ValueError(f"{kind}: {name} is {options[name]}; it must lie in [{low}, {high})")


def _as_regularizer(weight_decay: WeightDecay) -> WeightDecayRegularizer | None:
    if weight_decay is None or isinstance(weight_decay, WeightDecayRegularizer):
        return weight_decay
    if not isinstance(weight_decay, (Real, Tensor)):
        raise TypeError(f"Optimizer: weight_decay must be a number or a regularizer, not {weight_decay!r}")
    return L2Decay(float(weight_decay))


def _rate_factor(param: Tensor) -> float:
    attributes = getattr(param, "optimize_attr", None)
    return float(attributes.get("learning_rate", 1.0)) if attributes else 1.0


def _with_gradients(params: Iterable[Tensor]) -> ParamsGrads:
    # A parameter listed twice, as when two models share a layer, steps once.
    distinct = {id(param): param for param in params if not param.stop_gradient}
    return [(param, grad) for param in distinct.values() if (grad := param.grad) is not None]


def _fitted(what: str, value: Tensor, like: Tensor) -> Tensor:
    if value.shape != like.shape and not value.size == like.size == 1:
        raise ValueError(f"set_state_dict: {what} is {list(value.shape)}; expected {list(like.shape)}")
    return value.reshape(like.shape).astype(like.dtype)
