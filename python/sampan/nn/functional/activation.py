"""Activation functions."""

from __future__ import annotations

from sampan import _C
from sampan._decorators import along_axis, in_place, keywords
from sampan._errors import explained
from sampan._typing import Tensor
from sampan.framework.mode import autocast_input, by_phase
from sampan.tensor.attribute import checked_axis
from sampan.tensor.joining import split
from sampan.tensor.ops import sigmoid, tanh

__all__ = [
    "celu",
    "elu",
    "elu_",
    "gelu",
    "glu",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hardtanh_",
    "leaky_relu",
    "leaky_relu_",
    "log_sigmoid",
    "maxout",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "rrelu",
    "selu",
    "silu",
    "softplus",
    "softshrink",
    "softsign",
    "swiglu",
    "swish",
    "tanh_",
    "tanhshrink",
    "thresholded_relu",
    "thresholded_relu_",
]
__all__ += ["sigmoid", "tanh"]

_takes_input = keywords(x="input")


@_takes_input
def relu(x: Tensor, name: str | None = None) -> Tensor:
    """max(x, 0)."""
    return _C.relu(x)


@_takes_input
def relu6(x: Tensor, name: str | None = None) -> Tensor:
    """x held between 0 and 6."""
    return _C.relu6(x)


@_takes_input
def mish(x: Tensor, name: str | None = None) -> Tensor:
    """x * tanh(softplus(x))."""
    return _C.mish(x)


@_takes_input
def hardswish(x: Tensor, name: str | None = None) -> Tensor:
    """x * relu6(x + 3) / 6."""
    return _C.hardswish(x)


@_takes_input
def log_sigmoid(x: Tensor, name: str | None = None) -> Tensor:
    """log(sigmoid(x)), without overflow."""
    return _C.log_sigmoid(x)


@_takes_input
def swish(x: Tensor, name: str | None = None) -> Tensor:
    """x * sigmoid(x)."""
    return _C.silu(x)


@_takes_input
def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """x where it is positive, and negative_slope * x elsewhere."""
    return _C.leaky_relu(x, negative_slope)


@_takes_input
def prelu(x: Tensor, weight: Tensor, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """`leaky_relu` with a learned slope: one in all, or one for each channel."""
    if data_format not in ("NC", "NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC"):
        raise ValueError(f"prelu: data_format must be NC, NCL, NCHW, NCDHW, NLC, NHWC or NDHWC, got {data_format!r}")
    if weight.shape in ([], [1]):
        return _C.leaky_relu(x, _C.reshape(weight, []))
    axis = 1 if data_format[1] == "C" else x.ndim - 1
    if x.ndim < 2 or weight.ndim != 1 or (isinstance(x.shape[axis], int) and weight.shape[0] != x.shape[axis]):
        raise ValueError(
            f"prelu: x is {list(x.shape)} and weight is {list(weight.shape)}; weight must have one element, "
            f"or one for each channel of {data_format}"
        )
    return _C.leaky_relu(x, _C.reshape(weight, weight.shape + [1] * (x.ndim - 1 - axis)))


@explained
def rrelu(
    x: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = True, name: str | None = None
) -> Tensor:
    """`leaky_relu` with slopes drawn between the bounds in training, and their mean otherwise."""
    if not 0 <= lower <= upper <= 1:
        raise ValueError(f"rrelu: expected 0 <= lower <= upper <= 1, got {lower} and {upper}")
    return by_phase(
        lambda draws: _C.leaky_relu(x, _C.full_like(x, 0).uniform_(lower, upper) if draws else (lower + upper) / 2),
        training,
    )


@_takes_input
def elu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""
    return _C.elu(x, alpha)


@_takes_input
def celu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere."""
    if alpha == 0:
        raise ZeroDivisionError("celu: alpha must not be 0")
    return _C.where(x > 0, x, _C.expm1(_C.where(x > 0, 0.0, x) / alpha) * alpha)


@_takes_input
def selu(
    x: Tensor, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, name: str | None = None
) -> Tensor:
    """scale * elu(x, alpha)."""
    if scale <= 1 or alpha < 0:
        raise ValueError(f"selu: scale must exceed 1 and alpha must not be negative, got {scale} and {alpha}")
    return _C.elu(x, alpha) * scale


@_takes_input
def gelu(x: Tensor, approximate: bool | str = False, name: str | None = None) -> Tensor:
    """x times the normal distribution function at x, or (for True or "tanh") its usual approximation."""
    if approximate not in (False, True, "none", "tanh"):
        raise ValueError(f"gelu: approximate must be a bool, 'none' or 'tanh', got {approximate!r}")
    return _C.gelu(x, approximate in (True, "tanh"))


@_takes_input
def silu(x: Tensor, inplace: bool = False, name: str | None = None) -> Tensor:
    """x * sigmoid(x), left in x if `inplace`."""
    return _silu_in_place(x) if inplace else _C.silu(x)


@_takes_input
def softplus(x: Tensor, beta: float = 1, threshold: float = 20, name: str | None = None) -> Tensor:
    """log(1 + exp(beta * x)) / beta, and x itself where beta * x exceeds the threshold."""
    return _C.softplus(x, beta, threshold)


@_takes_input
def softsign(x: Tensor, name: str | None = None) -> Tensor:
    """x / (1 + |x|)."""
    return _C.softsign(x)


@_takes_input
def hardsigmoid(x: Tensor, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None) -> Tensor:
    """slope * x + offset, held between 0 and 1."""
    return _C.hardsigmoid(x, slope, offset)


@keywords(x="input", min="min_val", max="max_val")
def hardtanh(x: Tensor, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Tensor:
    """x held between the bounds. Unlike `clip` it has no gradient at them."""
    return _C.hardtanh(x, min, max)


@keywords(x="input", threshold="lambd")
def hardshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """x, with 0 where |x| is within the threshold."""
    return _C.where(_C.abs(x) <= threshold, 0.0, x)


@keywords(x="input", threshold="lambd")
def softshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """x moved towards 0 by the threshold, and no further."""
    if threshold < 0:
        raise ValueError(f"softshrink: threshold must not be negative, got {threshold}")
    return _C.softshrink(x, threshold)


@_takes_input
def tanhshrink(x: Tensor, name: str | None = None) -> Tensor:
    """x - tanh(x)."""
    x = autocast_input("tanh_shrink", x)
    return x - _C.tanh(x)


@explained
def thresholded_relu(x: Tensor, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> Tensor:
    """x where it exceeds the threshold, and `value` elsewhere."""
    return _C.where(x <= threshold, value, x)


@along_axis
def glu(x: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The first half of an axis times the sigmoid of its second half."""
    value, gate = split(x, 2, axis)
    return value * _C.sigmoid(gate)


@explained
def swiglu(x: Tensor, y: Tensor | None = None, name: str | None = None) -> Tensor:
    """silu(x) * y. With no y, the two are the halves of x's last axis."""
    gate, value = split(x, 2, -1) if y is None else (x, y)
    return _C.silu(gate) * value


@explained
def maxout(x: Tensor, groups: int, axis: int = 1, name: str | None = None) -> Tensor:
    """The greatest of each run of `groups` channels."""
    axis, shape = checked_axis("maxout", axis, x.ndim), x.shape
    if groups < 1 or (isinstance(shape[axis], int) and shape[axis] % groups):
        raise ValueError(f"maxout: groups ({groups}) must divide the number of channels ({shape[axis]})")
    return _C.max(_C.reshape(x, [*shape[:axis], shape[axis] // groups, groups, *shape[axis + 1 :]]), axis + 1, False)


_silu_in_place = in_place(swish)
relu_ = in_place(relu)
leaky_relu_ = in_place(leaky_relu)
elu_ = in_place(elu)
hardtanh_ = in_place(hardtanh)
tanh_ = in_place(tanh)
thresholded_relu_ = in_place(thresholded_relu)
