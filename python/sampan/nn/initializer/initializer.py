"""The base of all initializers, and what several of them share."""

from __future__ import annotations

import math
from typing import Any

import sampan
from sampan import _C
from sampan._C import Tensor
from sampan.framework.mode import in_static_mode
from sampan.tensor import random

__all__ = ["Initializer", "calculate_gain", "set_global_initializer"]


class Initializer:
    """Calling an initializer on a tensor overwrites the tensor."""

    def __call__(self, param: Tensor, block: None = None) -> None:
        if in_static_mode() and _C.has_data(param):
            sampan.static.recording.initialize_at_startup(param, self)
        else:
            self.forward(param, block)

    def forward(self, param: Tensor, block: None = None) -> None:
        """Overwrites `param`."""
        if not isinstance(param, Tensor):
            raise TypeError(f"{type(self).__name__}: expected a Tensor to initialize, not {type(param).__name__}")
        value = self._value_for(param).astype(param.dtype)
        if value.shape == param.shape:
            _C.overwrite(param, value)
        else:
            _C.rebind(param, value)

    def _value_for(self, param: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def _compute_fans(self, var: Tensor) -> tuple[int, int]:
        """The inputs and outputs of one unit. Matrices are `[in, out]`, and kernels `[out, in, ...]`."""
        shape = list(var.shape) or [1]
        if len(shape) <= 2:
            return shape[0], shape[-1]
        window = math.prod(shape[2:])
        return shape[1] * window, shape[0] * window


def sampling_dtype(param: Tensor) -> Any:
    """The type in which to draw random values for `param`."""
    return sampan.float64 if param.dtype in (sampan.float64, sampan.complex128) else sampan.float32


def sample_centered(param: Tensor, std: float, uniform: bool, seed: int) -> Tensor:
    """Uniform or normal values of mean zero."""
    if uniform:
        limit = math.sqrt(3) * std
        return random.uniform(param.shape, sampling_dtype(param), -limit, limit, seed)
    return random.gaussian(param.shape, 0.0, std, seed, sampling_dtype(param))


_GAINS = {
    **dict.fromkeys(["sigmoid", "linear", "conv1d", "conv2d", "conv3d"], 1),
    **{f"conv{rank}d_transpose": 1 for rank in (1, 2, 3)},
    **{f"conv_transpose{rank}d": 1 for rank in (1, 2, 3)},
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's deviation that suits an activation. `param` is the slope of `leaky_relu`."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: nonlinearity is {nonlinearity!r}; expected leaky_relu, {', '.join(_GAINS)}")
    return _GAINS[nonlinearity]


_global_initializers: dict[str, Initializer | None] = {"weight": None, "bias": None}


def set_global_initializer(weight_init: Initializer | None, bias_init: Initializer | None = None) -> None:
    """Overrides every layer's default initializers; a `ParamAttr` still wins. None restores the defaults."""
    for given in (weight_init, bias_init):
        if given is not None and not isinstance(given, Initializer):
            raise TypeError(f"set_global_initializer: expected an Initializer or None, not {given!r}")
    _global_initializers.update(weight=weight_init, bias=bias_init)


def global_initializer(is_bias: bool) -> Initializer | None:
    return _global_initializers["bias" if is_bias else "weight"]
