"""Normalisation layers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import sampan
from sampan._C import Tensor
from sampan._decorators import keywords
from sampan.base.param_attr import ParamAttr, ParamAttrLike
from sampan.framework.dtypes import dtype_name
from sampan.nn import functional as F
from sampan.nn.initializer import Constant
from sampan.nn.layer.layers import Layer, describe

__all__ = [
    "BatchNorm",
    "BatchNorm1D",
    "BatchNorm2D",
    "BatchNorm3D",
    "GroupNorm",
    "InstanceNorm1D",
    "InstanceNorm2D",
    "InstanceNorm3D",
    "LayerNorm",
    "LocalResponseNorm",
    "SyncBatchNorm",
]

_CHANNELS_FIRST = {2: "NC", 3: "NCL", 4: "NCHW", 5: "NCDHW"}
_CHANNELS_LAST = {2: "NC", 3: "NLC", 4: "NHWC", 5: "NDHWC"}
_OPERATOR_ACTIVATIONS = {"hard_swish": "hardswish", "hard_sigmoid": "hardsigmoid"}


def _check_format(layer: Layer, data_format: str) -> str:
    if data_format not in (*_CHANNELS_FIRST.values(), *_CHANNELS_LAST.values()):
        raise ValueError(f"{type(layer).__name__}: data_format is {data_format!r}; expected one such as NCHW or NHWC")
    return data_format


def _format_for(layer: Layer, x: Tensor, ranks: Sequence[int], data_format: str) -> str:
    """The name of a layout at `x`'s rank: models give "NCHW" for sequences too."""
    rank = x.ndim
    if rank not in ranks:
        raise ValueError(f"{type(layer).__name__}: the input has {rank} axes; expected {' or '.join(map(str, ranks))}")
    return (_CHANNELS_FIRST if data_format[1] == "C" else _CHANNELS_LAST)[rank]


def _scale_and_shift(
    layer: Layer, size: int, weight_attr: ParamAttrLike, bias_attr: ParamAttrLike, dtype: Any, device: Any = None
) -> tuple[Any, Any]:
    return (
        layer.create_parameter([size], weight_attr, dtype, False, Constant(1.0), device),
        layer.create_parameter([size], bias_attr, dtype, True, None, device),
    )


def _statistic(layer: Layer, size: int, value: float, name: str | None = None, average: bool = True) -> Any:
    attr = ParamAttr(name, Constant(value), trainable=False, do_model_average=average)
    return layer.create_parameter([size], attr, layer._dtype)


def _statistics_dtype(dtype: Any) -> Any:
    return "float32" if "float16" in dtype_name(dtype) else dtype


class _BatchNormBase(Layer):
    _ranks: Sequence[int] = (2, 3, 4, 5)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._dtype = _statistics_dtype(sampan.get_default_dtype())
        self._num_features, self._momentum, self._epsilon = num_features, momentum, epsilon
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        self._data_format, self._use_global_stats, self._name = _check_format(self, data_format), use_global_stats, name
        self.weight, self.bias = _scale_and_shift(self, num_features, weight_attr, bias_attr, self._dtype)
        self._mean = _statistic(self, num_features, 0.0, name and f"{name}_mean")
        self._variance = _statistic(self, num_features, 1.0, name and f"{name}_variance")

    def forward(self, input: Tensor) -> Tensor:
        data_format = _format_for(self, input, self._ranks, self._data_format)
        return F.batch_norm(
            input, self._mean, self._variance, self.weight, self.bias, self.training, self._momentum, self._epsilon,
            data_format, self._use_global_stats
        )  # fmt: skip

    def extra_repr(self) -> str:
        layout = {} if self._data_format == "NCHW" else {"data_format": self._data_format}
        return describe(
            self._name, num_features=self._num_features, momentum=self._momentum, epsilon=self._epsilon, **layout
        )


class BatchNorm1D(_BatchNormBase):
    """Normalises each channel of vectors or sequences: by the batch in training, by running statistics otherwise."""

    _ranks = (2, 3)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCL",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format, use_global_stats, name)


class BatchNorm2D(_BatchNormBase):
    """Normalises each channel of images: by the batch in training, by running statistics otherwise."""

    _ranks = (4,)


class BatchNorm3D(_BatchNormBase):
    """Normalises each channel of volumes: by the batch in training, by running statistics otherwise."""

    _ranks = (5,)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCDHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format, use_global_stats, name)


class SyncBatchNorm(_BatchNormBase):
    """Batch normalisation at any rank, over the batch of this process."""

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        # Paddle's checkpoints hold a scale and a shift for this layer even where they are turned off.
        weight_attr = ParamAttr(None, Constant(1.0), trainable=False) if weight_attr is False else weight_attr
        bias_attr = ParamAttr(None, Constant(0.0), trainable=False) if bias_attr is False else bias_attr
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format, None, name)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x)

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """Replaces each `BatchNorm1D`, `2D` and `3D` in a model by a `SyncBatchNorm` with the same parameters."""
        if isinstance(layer, _BatchNormBase) and not isinstance(layer, cls):
            twin = cls(layer._num_features, layer._momentum, layer._epsilon, data_format=layer._data_format)
            for name in ("weight", "bias", "_mean", "_variance", "training", "_use_global_stats"):
                setattr(twin, name, getattr(layer, name))
            return twin
        for name, child in layer._sub_layers.items():
            if child is not None:
                layer._sub_layers[name] = cls.convert_sync_batchnorm(child)
        return layer


class BatchNorm(Layer):
    """Batch normalisation at any rank with Paddle's older arguments, and then the activation named by `act`."""

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        param_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        dtype: Any = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        super().__init__()
        if act and not callable(getattr(F, _OPERATOR_ACTIVATIONS.get(act, act), None)):
            raise ValueError(f"BatchNorm: act is {act!r}, which is not a function of nn.functional")
        self._dtype = _statistics_dtype(dtype)
        self._act, self._momentum, self._epsilon = act, momentum, epsilon
        self._param_attr, self._bias_attr = param_attr, bias_attr
        self._data_layout = _check_format(self, data_layout)
        self._is_test, self._use_global_stats = is_test, use_global_stats
        self._trainable_statistics = trainable_statistics
        self.training = not is_test
        self.weight, self.bias = _scale_and_shift(self, num_channels, param_attr, bias_attr, self._dtype)
        self._mean = _statistic(self, num_channels, 0.0, moving_mean_name, do_model_average_for_mean_and_var)
        self._variance = _statistic(self, num_channels, 1.0, moving_variance_name, do_model_average_for_mean_and_var)

    def forward(self, input: Tensor) -> Tensor:
        data_format = _format_for(self, input, _BatchNormBase._ranks, self._data_layout)
        by_batch = (self.training or self._trainable_statistics) and not self._use_global_stats
        output = F.batch_norm(
            input, self._mean, self._variance, self.weight, self.bias, by_batch, self._momentum, self._epsilon,
            data_format
        )  # fmt: skip
        return getattr(F, _OPERATOR_ACTIVATIONS.get(self._act, self._act))(output) if self._act else output


class LayerNorm(Layer):
    """Normalises over the last axes, whose sizes are `normalized_shape`."""

    @keywords(epsilon="eps")
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-05,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._dtype = dtype or sampan.get_default_dtype()
        self._normalized_shape = (
            list(normalized_shape) if isinstance(normalized_shape, Iterable) else [normalized_shape]
        )
        self._epsilon = epsilon
        self._weight_attr = weight_attr if elementwise_affine else False
        self._bias_attr = bias_attr if elementwise_affine and bias else False
        size = math.prod(self._normalized_shape)
        self.weight, self.bias = _scale_and_shift(self, size, self._weight_attr, self._bias_attr, dtype, device)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self._normalized_shape, self.weight, self.bias, self._epsilon)

    def extra_repr(self) -> str:
        return describe(normalized_shape=self._normalized_shape, epsilon=self._epsilon)


class GroupNorm(Layer):
    """Normalises each sample's channels in `num_groups` groups."""

    @keywords(epsilon="eps")
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-05,
        *,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"GroupNorm: num_groups ({num_groups}) must divide num_channels ({num_channels})")
        self._dtype = dtype or sampan.get_default_dtype()
        self._num_groups, self._num_channels, self._epsilon = num_groups, num_channels, epsilon
        self._data_format = _check_format(self, data_format)
        self._weight_attr, self._bias_attr = (weight_attr, bias_attr) if affine else (False, False)
        self.weight, self.bias = _scale_and_shift(self, num_channels, self._weight_attr, self._bias_attr, dtype, device)
        for parameter in self._parameters.values():
            parameter.stop_gradient |= parameter.optimize_attr["learning_rate"] == 0

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format)

    def extra_repr(self) -> str:
        return describe(num_groups=self._num_groups, num_channels=self._num_channels, epsilon=self._epsilon)


class _InstanceNormBase(Layer):
    _ranks: Sequence[int] = (2, 3, 4, 5)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-05,
        momentum: float = 0.9,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._num_features, self._epsilon, self._momentum = num_features, epsilon, momentum
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        self._data_format = _check_format(self, data_format)
        self.scale, self.bias = _scale_and_shift(self, num_features, weight_attr, bias_attr, None)

    def forward(self, input: Tensor) -> Tensor:
        data_format = _format_for(self, input, self._ranks, self._data_format)
        return F.instance_norm(input, weight=self.scale, bias=self.bias, eps=self._epsilon, data_format=data_format)

    def extra_repr(self) -> str:
        return describe(num_features=self._num_features, epsilon=self._epsilon)


class InstanceNorm1D(_InstanceNormBase):
    """Normalises each channel of each sequence."""

    _ranks = (2, 3)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-05,
        momentum: float = 0.9,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, momentum, weight_attr, bias_attr, data_format, name)


class InstanceNorm2D(_InstanceNormBase):
    """Normalises each channel of each image."""

    _ranks = (4,)


class InstanceNorm3D(_InstanceNormBase):
    """Normalises each channel of each volume."""

    _ranks = (5,)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-05,
        momentum: float = 0.9,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, momentum, weight_attr, bias_attr, data_format, name)


class LocalResponseNorm(Layer):
    """Divides by `(k + alpha * m) ** beta`, where `m` is the mean square over `size` neighbouring channels."""

    def __init__(
        self,
        size: int,
        alpha: float = 0.0001,
        beta: float = 0.75,
        k: float = 1.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k, self.data_format, self.name = size, alpha, beta, k, data_format, name

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k, self.data_format)

    def extra_repr(self) -> str:
        layout = {} if self.data_format == "NCHW" else {"data_format": self.data_format}
        return describe(self.name, size=self.size, alpha=self.alpha, beta=self.beta, k=self.k, **layout)
