"""Activation functions as layers."""

from __future__ import annotations

from typing import Any

from sampan._C import Tensor
from sampan._decorators import keywords
from sampan.base.param_attr import ParamAttrLike
from sampan.nn import functional as F
from sampan.nn.initializer import Constant
from sampan.nn.layer.layers import Layer, attribute_alias, describe

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Maxout",
    "Mish",
    "PReLU",
    "RReLU",
    "ReLU",
    "ReLU6",
    "Sigmoid",
    "Silu",
    "Softmax",
    "Softmax2D",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Swish",
    "Tanh",
    "Tanhshrink",
    "ThresholdedReLU",
]


class _Activation(Layer):
    """Keeps each setting as a private attribute, and shows them all in `repr`."""

    def __init__(self, name: str | None = None, **settings: Any) -> None:
        super().__init__()
        self._name = name
        self._setting_names = tuple(settings)
        for key, value in settings.items():
            setattr(self, f"_{key}", value)

    def extra_repr(self) -> str:
        return describe(self._name, **{key: getattr(self, f"_{key}") for key in self._setting_names})


class _PlainActivation(_Activation):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)


class CELU(_Activation):
    """`x` above zero, and `alpha * (exp(x / alpha) - 1)` below."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(name, alpha=alpha)

    def forward(self, x: Tensor) -> Tensor:
        return F.celu(x, self._alpha)


class ELU(_Activation):
    """`x` above zero, and `alpha * (exp(x) - 1)` below."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(name, alpha=alpha)

    def forward(self, x: Tensor) -> Tensor:
        return F.elu(x, self._alpha)


class GELU(_Activation):
    """`x` times the normal distribution function of `x`, exact or approximated with `tanh`."""

    def __init__(self, approximate: bool | str = False, name: str | None = None) -> None:
        super().__init__(name, approximate=approximate)

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x, self._approximate)


class GLU(_Activation):
    """The first half of an axis, times the sigmoid of the second half."""

    dim = attribute_alias("_axis")

    @keywords(axis="dim")
    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name, axis=axis)

    @keywords(x="input")
    def forward(self, x: Tensor) -> Tensor:
        return F.glu(x, self._axis)


class Hardshrink(_Activation):
    """Zeroes the values within `threshold` of zero."""

    lambd = attribute_alias("_threshold")

    @keywords(threshold="lambd")
    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(name, threshold=threshold)

    @keywords(x="input")
    def forward(self, x: Tensor) -> Tensor:
        return F.hardshrink(x, self._threshold)


class Hardsigmoid(_PlainActivation):
    """`x / 6 + 1 / 2`, clipped to `[0, 1]`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardsigmoid(x)


class Hardswish(_PlainActivation):
    """`x * hardsigmoid(x)`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardswish(x)


class Hardtanh(_Activation):
    """Clips to `[min, max]`."""

    def __init__(self, min: float = -1.0, max: float = 1.0, name: str | None = None) -> None:
        super().__init__(name, min=min, max=max)

    def forward(self, x: Tensor) -> Tensor:
        return F.hardtanh(x, self._min, self._max)


class LeakyReLU(_Activation):
    """Multiplies negative values by `negative_slope`."""

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__(name, negative_slope=negative_slope)

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self._negative_slope)


class LogSigmoid(_PlainActivation):
    """`log(sigmoid(x))`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.log_sigmoid(x)


class LogSoftmax(_Activation):
    """The logarithm of the softmax along an axis."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name, axis=axis)

    def forward(self, x: Tensor) -> Tensor:
        return F.log_softmax(x, self._axis)


class Maxout(_Activation):
    """The largest of each run of `groups` channels."""

    def __init__(self, groups: int, axis: int = 1, name: str | None = None) -> None:
        super().__init__(name, groups=groups, axis=axis)

    def forward(self, x: Tensor) -> Tensor:
        return F.maxout(x, self._groups, self._axis)


class Mish(_PlainActivation):
    """`x * tanh(softplus(x))`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.mish(x)


class ReLU(_PlainActivation):
    """`max(x, 0)`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x)


class ReLU6(_PlainActivation):
    """Clips to `[0, 6]`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu6(x)


class SELU(_Activation):
    """`scale * elu(x, alpha)`."""

    def __init__(
        self, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, name: str | None = None
    ) -> None:
        super().__init__(name, scale=scale, alpha=alpha)

    def forward(self, x: Tensor) -> Tensor:
        return F.selu(x, self._scale, self._alpha)


class Sigmoid(_PlainActivation):
    """`1 / (1 + exp(-x))`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.sigmoid(x)


class Silu(_Activation):
    """`x * sigmoid(x)`."""

    def __init__(self, inplace: bool = False, name: str | None = None) -> None:
        super().__init__(name, inplace=inplace)

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x, self._inplace)


class Softmax(_Activation):
    """Turns scores into probabilities along an axis."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name, axis=axis)

    def forward(self, x: Tensor) -> Tensor:
        return F.softmax(x, self._axis)


class Softplus(_Activation):
    """`log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` exceeds `threshold`."""

    def __init__(self, beta: float = 1, threshold: float = 20, name: str | None = None) -> None:
        super().__init__(name, beta=beta, threshold=threshold)

    def forward(self, x: Tensor) -> Tensor:
        return F.softplus(x, self._beta, self._threshold)


class Softshrink(_Activation):
    """Moves values towards zero by `threshold`, but not past it."""

    lambd = attribute_alias("_threshold")

    @keywords(threshold="lambd")
    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(name, threshold=threshold)

    @keywords(x="input")
    def forward(self, x: Tensor) -> Tensor:
        return F.softshrink(x, self._threshold)


class Softsign(_PlainActivation):
    """`x / (1 + |x|)`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.softsign(x)


class Swish(_PlainActivation):
    """`x * sigmoid(x)`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.swish(x)


class Tanh(_PlainActivation):
    """The hyperbolic tangent."""

    def forward(self, x: Tensor) -> Tensor:
        return F.tanh(x)


class Tanhshrink(_PlainActivation):
    """`x - tanh(x)`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.tanhshrink(x)


class ThresholdedReLU(_Activation):
    """`x` above `threshold`, and `value` elsewhere."""

    def __init__(self, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> None:
        super().__init__(name, threshold=threshold, value=value)

    def forward(self, x: Tensor) -> Tensor:
        return F.thresholded_relu(x, self._threshold, self._value)


class Softmax2D(_PlainActivation):
    """The softmax over the channels of an image or a batch of images."""

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim not in (3, 4):
            raise ValueError(f"Softmax2D: x has {x.ndim} axes; expected 3 or 4")
        return F.softmax(x, -3)


class RReLU(_Activation):
    """A leaky ReLU whose slope is random in `[lower, upper]` in training, and their mean otherwise."""

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, name: str | None = None) -> None:
        super().__init__(name, lower=lower, upper=upper)

    def forward(self, x: Tensor) -> Tensor:
        return F.rrelu(x, self._lower, self._upper, self.training)

    def extra_repr(self) -> str:
        return describe(self._name, lower=self._lower, upper=self._upper, training=self.training, dtype=self._dtype)


class PReLU(_Activation):
    """A leaky ReLU that learns its slope: one in all, or one for each channel."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(name, num_parameters=num_parameters, data_format=data_format, init=init)
        self._weight_attr = weight_attr
        self._weight = self.create_parameter([num_parameters], weight_attr, default_initializer=Constant(init))

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self._data_format)

    def extra_repr(self) -> str:
        return describe(
            self._name,
            num_parameters=self._num_parameters,
            data_format=self._data_format,
            init=self._init,
            dtype=self._dtype,
        )
