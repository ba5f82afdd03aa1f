"""The base class of all layers and models."""

from __future__ import annotations

import itertools
import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

import sampan
from sampan import _C
from sampan._C import Tensor
from sampan._decorators import keywords
from sampan.base.param_attr import ParamAttrLike
from sampan.framework.dtypes import dtype_name
from sampan.framework.mode import eagerly, in_static_mode
from sampan.nn.parameter import Parameter, create_owned_parameter
from sampan.utils import unique_name

__all__ = ["Layer"]

Self = TypeVar("Self", bound="Layer")
Hook = Callable[..., Any]
StateDict = dict[str, Tensor]

# Where a layer keeps each kind of attribute that it registers.
_REGISTRIES = {"_parameters": "Parameter", "_sub_layers": "Layer", "_buffers": "Tensor"}


class HookRemoveHelper:
    """Undoes the registration of a hook."""

    _ids = itertools.count()

    def __init__(self, hooks: dict[int, Any], *flags: dict[int, Any]) -> None:
        self._tables = (hooks, *flags)
        # An unpickled layer brings hooks that another process numbered.
        self._hook_id = next(number for number in self._ids if number not in hooks)

    def remove(self) -> None:
        """Removes the hook, if it is still there."""
        for table in self._tables:
            table.pop(self._hook_id, None)


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class _LayerHelper:
    """`Layer._helper`, which layers written for Paddle ask for the default dtype."""

    @staticmethod
    def get_default_dtype() -> str:
        return sampan.get_default_dtype()


@cache
def _snake_case(name: str) -> str:
    return re.sub("([a-z])([A-Z])", r"\1_\2", re.sub("(.)([A-Z][a-z]+)", r"\1_\2", name)).lower()


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Layer:
    """A part of a model. Subclasses define `forward`; parameters, layers and tensors set as attributes register."""

    _helper = _LayerHelper()

    def __init__(self, name_scope: str | None = None, dtype: Any = "float32") -> None:
        self.training = True
        self._full_name = unique_name.generate(name_scope or _snake_case(type(self).__name__))
        self._dtype = dtype
        self._cast_to_low_precision = True
        self._non_persistable_buffer_names_set: set[str] = set()
        self._forward_pre_hooks: OrderedDict[int, Hook] = OrderedDict()
        self._forward_post_hooks: OrderedDict[int, Hook] = OrderedDict()
        self._forward_pre_hooks_with_kwargs_flag: dict[int, bool] = {}
        self._forward_post_hooks_with_kwargs_flag: dict[int, bool] = {}
        self._forward_post_hooks_always_called: dict[int, bool] = {}
        self._state_dict_hooks: OrderedDict[int, Hook] = OrderedDict()
        self._parameters: OrderedDict[str, Any] = OrderedDict()
        self._sub_layers: OrderedDict[str, Any] = OrderedDict()
        self._buffers: OrderedDict[str, Any] = OrderedDict()

    def full_name(self) -> str:
        """The numbered name, such as `linear_0`, that starts the names of this layer's parameters."""
        return self._full_name

    # Calling

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """The layer's computation. Call the layer itself, so that its hooks run."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def backward(self, *inputs: Any) -> Any:
        """Refuses: gradients come from `Tensor.backward`."""
        raise ValueError(f"{type(self).__name__}.backward: call backward on the loss, not on a layer")

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        if self._forward_pre_hooks or self._forward_post_hooks:
            return self._dygraph_call_func(*inputs, **kwargs)
        return self.forward(*inputs, **kwargs)

    def _dygraph_call_func(self, *inputs: Any, **kwargs: Any) -> Any:
        outputs = None
        called = set()

        def run_post_hook(number: int, hook: Hook) -> Any:
            called.add(number)
            if number in self._forward_post_hooks_with_kwargs_flag:
                return hook(self, inputs, kwargs, outputs)
            return hook(self, inputs, outputs)

        try:
            for number, hook in list(self._forward_pre_hooks.items()):
                if number in self._forward_pre_hooks_with_kwargs_flag:
                    if (result := hook(self, inputs, kwargs)) is not None:
                        if not isinstance(result, tuple) or len(result) != 2:
                            raise RuntimeError("a forward pre-hook with_kwargs must return None or (args, kwargs)")
                        inputs, kwargs = result
                elif (result := hook(self, inputs)) is not None:
                    inputs = result if isinstance(result, tuple) else (result,)
            outputs = self.forward(*inputs, **kwargs)
            for number, hook in list(self._forward_post_hooks.items()):
                if (result := run_post_hook(number, hook)) is not None:
                    outputs = result
        except Exception:
            for number, hook in list(self._forward_post_hooks.items()):
                if number in self._forward_post_hooks_always_called and number not in called:
                    try:
                        run_post_hook(number, hook)
                    except Exception as error:
                        warnings.warn(f"a forward post-hook also failed: {error!r}", stacklevel=3)
            raise
        return outputs

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookRemoveHelper:
        """Runs `hook(layer, inputs[, kwargs])` before `forward`. A result other than None replaces the inputs."""
        return _add_hook(
            self._forward_pre_hooks, hook, prepend, (self._forward_pre_hooks_with_kwargs_flag, with_kwargs)
        )

    def register_forward_post_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> HookRemoveHelper:
        """Runs `hook(layer, inputs[, kwargs], outputs)` after `forward`; with `always_call`, even if that raised.

        A result other than None replaces the outputs.
        """
        return _add_hook(
            self._forward_post_hooks,
            hook,
            prepend,
            (self._forward_post_hooks_with_kwargs_flag, with_kwargs),
            (self._forward_post_hooks_always_called, always_call),
        )

    register_forward_hook = register_forward_post_hook

    def train(self: Self, mode: bool = True) -> Self:
        """Sets `training` on this layer and all below it."""
        if not isinstance(mode, bool):
            raise ValueError(f"Layer.train: mode must be a bool, not {type(mode).__name__}")
        for layer in self.sublayers(include_self=True):
            layer.training = mode
        return self

    def eval(self: Self) -> Self:
        """Clears `training` on this layer and all below it."""
        # Not through self.train: toolkits override that with methods of another meaning.
        return Layer.train(self, False)

    # Attributes

    def __getattr__(self, name: str) -> Any:
        attributes = self.__dict__
        if "_buffers" in attributes:
            if name in (members := attributes["_parameters"]):
                return members[name]
            if name in (members := attributes["_sub_layers"]):
                return members[name]
            if name in (members := attributes["_buffers"]):
                return members[name]
        elif name == "_forward_pre_hooks":
            raise AttributeError(f"{type(self).__name__}.__init__ must call super().__init__()")
        # Looking again raises the real error of a property that failed.
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = self.__dict__
        if isinstance(value, (Tensor, Layer)):
            if isinstance(getattr(type(self), name, None), property):
                object.__setattr__(self, name, value)
            self._register_attribute(name, value)
            return
        for registry in _REGISTRIES:
            if name in attributes.get(registry, ()):
                self._refuse_replacement(name, registry, value)
                attributes[registry][name] = None
                return
        object.__setattr__(self, name, value)

    def _register_attribute(self, name: str, value: Tensor | Layer) -> None:
        self._require_init(name)
        attributes = self.__dict__
        home = (
            "_parameters" if isinstance(value, Parameter) else "_sub_layers" if isinstance(value, Layer) else "_buffers"
        )
        # A kind may take over a name from the kinds after it, but not from those before.
        for registry in itertools.takewhile(home.__ne__, _REGISTRIES):
            if name in attributes[registry]:
                self._refuse_replacement(name, registry, value)
        if home == "_buffers" and name not in self._buffers:
            self._non_persistable_buffer_names_set.add(name)
        attributes.pop(name, None)
        for registry in _REGISTRIES:
            if registry != home:
                attributes[registry].pop(name, None)
        attributes[home][name] = value

    def _refuse_replacement(self, name: str, registry: str, value: Any) -> None:
        if value is not None:
            raise TypeError(
                f"{type(self).__name__}.{name} can be set to a {_REGISTRIES[registry]} or None, "
                f"not to a {type(value).__name__}"
            )

    def _require_init(self, name: str) -> None:
        if "_buffers" not in self.__dict__:
            raise ValueError(f"{type(self).__name__}.__init__ must call super().__init__() before it sets {name!r}")

    def _check_new_name(self, name: str, registry: str) -> None:
        self._require_init(name)
        if not isinstance(name, str):
            raise TypeError(f"{type(self).__name__}: a name must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"{type(self).__name__}: the name {name!r} must not be empty or contain a dot")
        if name not in self.__dict__[registry] and hasattr(self, name):
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")

    def __delattr__(self, name: str) -> None:
        for registry in _REGISTRIES:
            if name in self.__dict__[registry]:
                del self.__dict__[registry][name]
                self._non_persistable_buffer_names_set.discard(name)
                return
        object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._parameters, *self._sub_layers, *self._buffers]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    @property
    def _modules(self) -> OrderedDict[str, Any]:
        return self._sub_layers

    @_modules.setter
    def _modules(self, layers: Mapping[str, Any]) -> None:
        self._sub_layers = OrderedDict(layers)

    @property
    def _non_persistent_buffers_set(self) -> set[str]:
        return self._non_persistable_buffer_names_set

    # Adding members

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: ParamAttrLike = None,
        dtype: Any = None,
        is_bias: bool = False,
        default_initializer: Callable[..., Any] | None = None,
        device: Any = None,
    ) -> Any:
        """Creates a parameter, or None if `attr` is False. Assign it to an attribute to register it."""
        parameter = create_owned_parameter(self._full_name, shape, dtype, attr, is_bias, default_initializer)
        if parameter is not None and device is not None:
            _C.rebind(parameter, parameter.detach().to(device))
        return parameter

    def create_tensor(self, name: str | None = None, persistable: bool | None = None, dtype: Any = None) -> Tensor:
        """Creates an empty tensor named after this layer."""
        tensor = sampan.zeros([0], dtype)
        tensor.name = f"{self._full_name}.{name}" if name else unique_name.generate(f"{self._full_name}._generated_var")
        tensor.persistable = bool(persistable)
        return tensor

    create_variable = create_tensor

    def add_parameter(self, name: str, parameter: Parameter | None) -> Any:
        """Registers a parameter under `name`, and returns it."""
        self._check_new_name(name, "_parameters")
        if parameter is not None and not isinstance(parameter, Parameter):
            raise TypeError(f"add_parameter: {name!r} must be a Parameter or None, not {type(parameter).__name__}")
        self._parameters[name] = parameter
        return parameter

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Registers a parameter under `name`."""
        self.add_parameter(name, param)

    @keywords(persistable="persistent")
    def register_buffer(self, name: str, tensor: Tensor | None, persistable: bool = True) -> None:
        """Registers a tensor that is not trained. Only a persistable one enters `state_dict`."""
        self._check_new_name(name, "_buffers")
        if tensor is not None and not isinstance(tensor, Tensor):
            raise TypeError(f"register_buffer: {name!r} must be a Tensor or None, not {type(tensor).__name__}")
        if tensor is not None and in_static_mode():
            sampan.static.recording.add_state(tensor)
        self._buffers[name] = tensor
        if persistable:
            self._non_persistable_buffer_names_set.discard(name)
        else:
            self._non_persistable_buffer_names_set.add(name)

    def add_sublayer(self, name: str, sublayer: Layer | None) -> Any:
        """Registers a layer under `name`, and returns it."""
        self._require_init(name)
        if sublayer is not None and not isinstance(sublayer, Layer):
            raise TypeError(f"{type(self).__name__}: sublayer {name!r} must be a Layer or None, not {sublayer!r}")
        self._sub_layers[name] = sublayer
        return sublayer

    def add_module(self, name: str, module: Layer | None) -> None:
        """Registers a layer under `name`."""
        self.add_sublayer(name, module)

    register_module = add_module

    @keywords(layer="module")
    def set_sublayer(self, target: str, layer: Layer, strict: bool = False) -> None:
        """Puts a layer at a dotted path. With `strict`, one must be there already."""
        if not target or not isinstance(layer, Layer):
            raise ValueError(f"set_sublayer: expected a path and a Layer, got {target!r} and {type(layer).__name__}")
        path, _, name = target.rpartition(".")
        parent = self.get_sublayer(path)
        if strict or hasattr(parent, name):
            parent.get_sublayer(name)
        setattr(parent, name, layer)

    set_submodule = set_sublayer

    # Finding members

    def get_sublayer(self, target: str) -> Layer:
        """The layer at a dotted path."""
        layer = self
        for name in target.split(".") if target else ():
            layer = getattr(layer, name)
            if not isinstance(layer, Layer):
                raise AttributeError(f"get_sublayer: {name!r} in {target!r} is not a Layer")
        return layer

    get_submodule = get_sublayer

    def _get_member(self, target: str, registry: str) -> Any:
        path, _, name = target.rpartition(".")
        members = getattr(self.get_sublayer(path), registry)
        if name not in members:
            raise AttributeError(f"{type(self).__name__} has no {target!r} among its {registry[1:]}")
        return members[name]

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        return self._get_member(target, "_parameters")

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        return self._get_member(target, "_buffers")

    def named_children(self) -> Iterator[tuple[str, Layer]]:
        """The distinct layers directly below this one, with their names."""
        seen = set()
        for name, layer in self._sub_layers.items():
            if layer is not None and id(layer) not in seen:
                seen.add(id(layer))
                yield name, layer

    def children(self) -> Iterator[Layer]:
        """The distinct layers directly below this one."""
        return (layer for _, layer in self.named_children())

    def named_sublayers(
        self,
        prefix: str = "",
        include_self: bool = False,
        layers_set: set[Layer] | None = None,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Layer]]:
        """All layers below this one, depth first, with their dotted paths. Those in `layers_set` are left out."""
        seen = set() if layers_set is None else layers_set
        if include_self:
            if self in seen:
                return
            if remove_duplicate:
                seen.add(self)
            yield prefix, self
        for name, layer in self._sub_layers.items():
            if layer is not None:
                yield from layer.named_sublayers(_join(prefix, name), True, seen, remove_duplicate)

    def sublayers(self, include_self: bool = False) -> list[Layer]:
        """All distinct layers below this one, depth first."""
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def named_modules(
        self, memo: set[Layer] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Layer]]:
        """This layer and all below it, with their dotted paths."""
        return self.named_sublayers(prefix, True, memo, remove_duplicate)

    def modules(self) -> Iterator[Layer]:
        """This layer and all below it."""
        return (layer for _, layer in self.named_modules())

    def _named_tensors(
        self, registry: str, prefix: str, include_sublayers: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        layers = self.named_sublayers(prefix, True, None, remove_duplicate) if include_sublayers else [(prefix, self)]
        for path, layer in layers:
            for name, tensor in getattr(layer, registry).items():
                if tensor is not None and id(tensor) not in seen:
                    if remove_duplicate:
                        seen.add(id(tensor))
                    yield _join(path, name), tensor

    @keywords(include_sublayers="recurse")
    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, with their dotted paths."""
        return self._named_tensors("_parameters", prefix, include_sublayers, remove_duplicate)

    @keywords(include_sublayers="recurse")
    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        """The distinct parameters."""
        return [parameter for _, parameter in self.named_parameters(include_sublayers=include_sublayers)]

    @keywords(include_sublayers="recurse")
    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, with their dotted paths."""
        return self._named_tensors("_buffers", prefix, include_sublayers, remove_duplicate)

    @keywords(include_sublayers="recurse")
    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        """The distinct buffers."""
        return [buffer for _, buffer in self.named_buffers(include_sublayers=include_sublayers)]

    def apply(self: Self, fn: Callable[[Layer], Any]) -> Self:
        """Calls `fn` on every layer below this one, children before parents, and then on this one."""
        for layer in self.children():
            layer.apply(fn)
        fn(self)
        return self

    # Gradients

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """Zeroes the gradients of the trainable parameters, or drops them."""
        for parameter in self.parameters():
            if not parameter.stop_gradient:
                parameter.clear_gradient(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients of all parameters, or zeroes them."""
        for parameter in self.parameters():
            parameter.clear_gradient(not set_to_none)

    def requires_grad_(self: Self, requires_grad: bool = True) -> Self:
        """Makes all parameters trainable, or freezes them."""
        for parameter in self.parameters():
            parameter.stop_gradient = not requires_grad
        return self

    # State

    def register_state_dict_hook(self, hook: Hook) -> HookRemoveHelper:
        """Runs `hook(state)` at the end of `state_dict`. A result other than None replaces the state."""
        return _add_hook(self._state_dict_hooks, hook, False)

    def _state_dict_impl(
        self,
        destination: StateDict | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        include_non_persistable_buffer: bool = False,
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> StateDict:
        state = OrderedDict() if destination is None else destination
        hidden = () if include_non_persistable_buffer else self._non_persistable_buffer_names_set
        buffers = [(name, buffer) for name, buffer in self._buffers.items() if name not in hidden]
        for name, tensor in (*self._parameters.items(), *buffers):
            if tensor is not None:
                state[structured_name_prefix + name] = tensor if keep_vars else tensor.detach()
        for name, layer in self._sub_layers.items():
            if include_sublayers and layer is not None:
                prefix = f"{structured_name_prefix}{name}."
                state = layer._state_dict_impl(state, True, prefix, include_non_persistable_buffer, use_hook, keep_vars)
        for hook in self._state_dict_hooks.values() if use_hook else ():
            if (result := hook(state)) is not None:
                state = result
        return state

    def state_dict(
        self,
        destination: StateDict | None = None,
        include_sublayers: bool | str = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool | None = None,
        *,
        prefix: str | None = None,
    ) -> StateDict:
        """The parameters and persistable buffers by dotted path: the tensors themselves, not copies.

        It also takes PyTorch's `(destination, prefix, keep_vars)`, and then detaches them by default.
        """
        if isinstance(include_sublayers, str):
            prefix, keep_vars, include_sublayers = include_sublayers, keep_vars or bool(structured_name_prefix), True
        structured_name_prefix = structured_name_prefix if prefix is None else prefix
        keep_vars = prefix is None if keep_vars is None else keep_vars
        return self._state_dict_impl(destination, include_sublayers, structured_name_prefix, False, use_hook, keep_vars)

    def to_static_state_dict(
        self,
        destination: StateDict | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> StateDict:
        """`state_dict` with the other buffers too."""
        return self._state_dict_impl(destination, include_sublayers, structured_name_prefix, True, use_hook, keep_vars)

    def get_extra_state(self) -> Any:
        """For subclasses to override."""
        raise RuntimeError(f"{type(self).__name__} does not define get_extra_state")

    def _match_state(
        self, state_dict: Mapping[str, Any], use_structured_name: bool
    ) -> tuple[dict[str, tuple[Tensor, Any]], dict[str, str]]:
        """Pairs this layer's tensors with values, by key, and says why each of the rest has none."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"set_state_dict: expected a dict of tensors, not {type(state_dict).__name__}")
        matched, skipped = {}, {}
        for path, tensor in self._state_dict_impl(use_hook=False).items():
            key = path if use_structured_name else tensor.name
            value = state_dict.get(key)
            if value is None:
                skipped[path] = f"{key} is not found in the provided dict"
            elif not isinstance(value, (Tensor, np.ndarray, np.generic)):
                raise TypeError(f"set_state_dict: {key!r} must be a Tensor or an array, not {type(value).__name__}")
            elif list(value.shape) != list(tensor.shape):
                skipped[path] = f"{key} has the shape {list(value.shape)}, where {list(tensor.shape)} is expected"
            else:
                matched[key] = tensor, value
        return matched, skipped

    @eagerly()
    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Copies values in, cast to each tensor's dtype, and returns the missing and the unused keys.

        A value that is absent or of another shape is skipped with a warning.
        """
        matched, skipped = self._match_state(state_dict, use_structured_name)
        for path, reason in skipped.items():
            warnings.warn(f"Skip loading for {path}: {reason}.", stacklevel=2)
        for tensor, value in matched.values():
            source = value.detach() if isinstance(value, Tensor) else sampan.to_tensor(value)
            if isinstance(tensor, Parameter):
                tensor._allocate()
            _C.overwrite(tensor, source.astype(tensor.dtype))
        return list(skipped), [key for key in state_dict if key not in matched]

    set_dict = load_dict = set_state_dict

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """`set_state_dict` that, if `strict`, loads all keys or none. With `assign`, memory is shared, not copied."""
        matched, skipped = self._match_state(state_dict, True)
        unexpected = [key for key in state_dict if key not in matched and key not in skipped]
        if strict and (skipped or unexpected):
            problems = [*skipped.values(), *(f"{key} is unexpected" for key in unexpected)]
            raise RuntimeError(f"{type(self).__name__}.load_state_dict: {'; '.join(problems)}")
        if not assign:
            return _IncompatibleKeys(*self.set_state_dict(state_dict))
        for tensor, value in matched.values():
            _C.rebind(tensor, value.detach() if isinstance(value, Tensor) else sampan.to_tensor(value))
        return _IncompatibleKeys(list(skipped), unexpected)

    # Devices and dtypes

    def _transform(self, t: Tensor, device: Any, dtype: Any, blocking: bool | None) -> Tensor:
        value = t.detach()
        if dtype is not None and (t.is_floating_point() or (t.is_complex() and "complex" in dtype_name(dtype))):
            value = value.astype(dtype)
        if device is not None:
            value = value.to(device)
        _C.rebind(t, value)
        return t

    def _apply(
        self, func: Callable[..., Any], device: Any, dtype: Any, blocking: bool | None, include_sublayers: bool = True
    ) -> None:
        for layer in self.children() if include_sublayers else ():
            layer._apply(func, device, dtype, blocking)
        for tensor in (*self._parameters.values(), *self._buffers.values()):
            if tensor is not None:
                grad = tensor.grad if tensor.is_leaf else None
                func(tensor, device, dtype, blocking)
                if grad is not None:
                    tensor.grad = func(grad, device, dtype, blocking)
        if dtype is not None:
            self._dtype = dtype

    def _to_impl(
        self: Self,
        device: Any = None,
        dtype: Any = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
        include_sublayers: bool = True,
        floating_only: bool = False,
    ) -> Self:
        self._apply(self._transform, device, None if dtype is None else dtype_name(dtype), blocking, include_sublayers)
        return self

    def to(
        self: Self,
        device: Any = None,
        dtype: Any = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
    ) -> Self:
        """Moves or casts parameters, their gradients and buffers in place. Integer and bool tensors keep their type."""
        if isinstance(device, sampan.dtype) or (isinstance(device, str) and "float" in device):
            device, dtype = None, device
        return self._to_impl(device, dtype, blocking, non_blocking)

    def astype(self: Self, dtype: Any = None) -> Self:
        """Casts the floating-point parameters and buffers in place."""
        if dtype is None:
            raise ValueError("Layer.astype: dtype is required")
        return self._to_impl(dtype=dtype)

    def type(self: Self, dst_type: Any) -> Self:
        """The same as `astype`."""
        return self.astype(dst_type)

    def _cast_except(self: Self, dtype: str, excluded: Any) -> Self:
        classes = tuple(excluded) if isinstance(excluded, (list, tuple)) else excluded
        for layer in self.sublayers(include_self=True):
            if not isinstance(layer, classes):
                layer._to_impl(dtype=dtype, include_sublayers=False)
        return self

    def double(self: Self) -> Self:
        """Casts to float64."""
        return self.astype("float64")

    def half(self: Self) -> Self:
        """Casts to float16."""
        return self.astype("float16")

    def float(self: Self, excluded_layers: Any = None) -> Self:
        """Casts to float32, except for layers of the excluded classes."""
        return self._cast_except("float32", excluded_layers or ())

    def float16(self: Self, excluded_layers: Any = None) -> Self:
        """Casts to float16, except for layers of the excluded classes, by default the batch norms."""
        return self._cast_except("float16", _batch_norms() if excluded_layers is None else excluded_layers)

    def bfloat16(self: Self, excluded_layers: Any = None) -> Self:
        """Casts to bfloat16, except for layers of the excluded classes, by default the batch norms."""
        return self._cast_except("bfloat16", _batch_norms() if excluded_layers is None else excluded_layers)

    def cpu(self: Self) -> Self:
        """Moves to the CPU."""
        return self._to_impl("cpu")

    def cuda(self: Self, device: Any = None) -> Self:
        """Moves to a GPU, given by number or place."""
        return self._to_impl(_numbered_device("gpu", device))

    def xpu(self: Self, device: Any = None) -> Self:
        """Moves to an XPU, given by number or place."""
        return self._to_impl(_numbered_device("xpu", device))

    # Printing

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings that `repr` shows in the parentheses."""
        return ""

    def __repr__(self) -> str:
        extra = self.extra_repr()
        text = "".join(f"\n{line}" for line in extra.split("\n")) if "\n" in extra else extra
        text += "".join(f"\n({name}): {layer!r}" for name, layer in self._sub_layers.items())
        if "\n" in text:
            text = text.replace("\n", "\n  ") + "\n"
        return f"{self._get_name()}({text})"


def _add_hook(
    hooks: OrderedDict[int, Hook], hook: Hook, prepend: bool, *flags: tuple[dict[int, bool], bool]
) -> HookRemoveHelper:
    if not callable(hook):
        raise TypeError(f"Layer: a hook must be callable, not {type(hook).__name__}")
    handle = HookRemoveHelper(hooks, *(table for table, _ in flags))
    hooks[handle._hook_id] = hook
    hooks.move_to_end(handle._hook_id, last=not prepend)
    for table, is_set in flags:
        if is_set:
            table[handle._hook_id] = True
    return handle


def _batch_norms() -> tuple[type, ...]:
    return sampan.nn.BatchNorm, sampan.nn.layer.norm._BatchNormBase


def _numbered_device(kind: str, device: Any) -> Any:
    if device is None:
        return kind
    return f"{kind}:{device}" if isinstance(device, int) else device


def describe(name: str | None = None, **settings: Any) -> str:
    """Formats a layer's settings for `extra_repr`."""
    return ", ".join([*(f"{key}={value}" for key, value in settings.items()), *([f"name={name}"] if name else [])])


def attribute_alias(name: str) -> Any:
    """A property that reads and writes another attribute."""
    return property(lambda self: getattr(self, name), lambda self, value: setattr(self, name, value))
