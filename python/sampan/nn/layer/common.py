"""Linear maps, embeddings, dropout, resizing and reshaping layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sampan
from sampan import _C
from sampan._C import Tensor
from sampan._decorators import keywords
from sampan.base.param_attr import ParamAttrLike
from sampan.framework.mode import eagerly
from sampan.nn import functional as F
from sampan.nn.layer.layers import Layer, describe
from sampan.nn.layer.padding import Pad1D, Pad2D, Pad3D, ZeroPad1D, ZeroPad2D, ZeroPad3D
from sampan.nn.parameter import Parameter

__all__ = [
    "AlphaDropout",
    "Bilinear",
    "Dropout",
    "Dropout2D",
    "Dropout3D",
    "Embedding",
    "FeatureAlphaDropout",
    "Flatten",
    "Identity",
    "Linear",
    "Pad1D",
    "Pad2D",
    "Pad3D",
    "Unflatten",
    "Upsample",
    "UpsamplingBilinear2D",
    "UpsamplingNearest2D",
    "ZeroPad1D",
    "ZeroPad2D",
    "ZeroPad3D",
]


class Identity(Layer):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Linear(Layer):
    """`input @ weight + bias`, with a weight of shape `[in_features, out_features]`."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._dtype = sampan.get_default_dtype()
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)
        self.name = name

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        in_features, out_features = self.weight.shape
        return describe(self.name, in_features=in_features, out_features=out_features, dtype=self._dtype)


class Bilinear(Layer):
    """`x1 @ weight[i] @ x2 + bias[i]` for each sample and each output `i`."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._dtype, self._name = sampan.get_default_dtype(), name
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.bilinear(x1, x2, self.weight, self.bias)

    def extra_repr(self) -> str:
        outputs, first, second = self.weight.shape
        return describe(self._name, in1_features=first, in2_features=second, out_features=outputs, dtype=self._dtype)


class Embedding(Layer):
    """Looks integer ids up in a table. The id `padding_idx` gives zeros, and its row is not trained."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
        weight_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._size = [num_embeddings, embedding_dim]
        if min(self._size) <= 0:
            raise ValueError(f"Embedding: the table is {self._size}; both sizes must be positive")
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ValueError(f"Embedding: padding_idx {padding_idx} is out of range for {num_embeddings} rows")
        self._dtype = dtype or sampan.get_default_dtype()
        self._num_embeddings, self._embedding_dim, self._padding_idx = num_embeddings, embedding_dim, padding_idx
        self._max_norm, self._norm_type = max_norm, norm_type
        self._sparse, self._scale_grad_by_freq = sparse, scale_grad_by_freq
        self._weight_attr, self._name = weight_attr, name
        if _weight is None:
            self.weight = self.create_parameter(self._size, weight_attr, dtype, device=device)
            if padding_idx is not None and _C.has_data(self.weight):
                with eagerly():
                    _C.overwrite(self.weight.detach()[padding_idx], sampan.zeros([embedding_dim], dtype))
        elif _weight.shape == self._size:
            self.weight = _weight if isinstance(_weight, Parameter) else Parameter(_weight)
        else:
            raise ValueError(f"Embedding: _weight is {list(_weight.shape)}; expected {self._size}")
        if _freeze:
            self.weight.stop_gradient = True

    @property
    def padding_idx(self) -> int | None:
        """The id that gives zeros."""
        return self._padding_idx

    @padding_idx.setter
    def padding_idx(self, value: int | None) -> None:
        self._padding_idx = value

    @keywords(x="input")
    def forward(self, x: Tensor) -> Tensor:
        return F.embedding(
            x, self.weight, self._padding_idx, self._max_norm, self._norm_type, self._sparse, self._scale_grad_by_freq
        )

    def extra_repr(self) -> str:
        padding = {} if self._padding_idx is None else {"padding_idx": self._padding_idx}
        settings = describe(self._name, **padding, sparse=self._sparse, scale_grad_by_freq=self._scale_grad_by_freq)
        return f"{self._num_embeddings}, {self._embedding_dim}, {settings}"


class Dropout(Layer):
    """Zeroes values with probability `p` in training. With `axis`, whole slices along those axes go together."""

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        axis: int | Sequence[int] | None = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.p, self.inplace, self.axis, self.mode, self.name = p, inplace, axis, mode, name

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.axis, self.training, self.inplace, self.mode)

    def extra_repr(self) -> str:
        return f"{describe(self.name, p=self.p, axis=self.axis, mode=self.mode)}, inplace={self.inplace}"


class AlphaDropout(Layer):
    """`functional.alpha_dropout` as a layer."""

    def __init__(self, p: float = 0.5, name: str | None = None) -> None:
        super().__init__()
        self.p, self.name = p, name

    def forward(self, input: Tensor) -> Tensor:
        return F.alpha_dropout(input, self.p, self.training)

    def extra_repr(self) -> str:
        return describe(self.name, p=self.p)


class FeatureAlphaDropout(AlphaDropout):
    """`functional.feature_alpha_dropout` as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return F.feature_alpha_dropout(input, self.p, self.training)


class _ChannelDropout(Layer):
    def __init__(self, p: float, data_format: str, name: str | None) -> None:
        super().__init__()
        self.p, self.data_format, self.name = p, data_format, name

    def extra_repr(self) -> str:
        return describe(self.name, p=self.p, data_format=self.data_format)


class Dropout2D(_ChannelDropout):
    """Zeroes whole channels of images with probability `p` in training."""

    def __init__(self, p: float = 0.5, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(p, data_format, name)

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.data_format)


class Dropout3D(_ChannelDropout):
    """Zeroes whole channels of volumes with probability `p` in training."""

    def __init__(self, p: float = 0.5, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(p, data_format, name)

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout3d(input, self.p, self.training, self.data_format)


class Upsample(Layer):
    """Resizes the spatial axes to `size` or by `scale_factor`, as `functional.interpolate` does."""

    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool = False,
        align_mode: int = 0,
        data_format: str | None = None,
        recompute_scale_factor: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.recompute_scale_factor = size, scale_factor, recompute_scale_factor
        self.mode, self.align_corners, self.align_mode = mode.lower(), align_corners, align_mode
        self.data_format, self.name = data_format, name

    @keywords(x="input")
    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(
            x,
            self.size,
            self.scale_factor,
            self.mode,
            self.align_corners,
            self.align_mode,
            self.data_format,
            self.recompute_scale_factor,
        )

    def _target(self) -> dict[str, Any]:
        return {"size": self.size} if self.scale_factor is None else {"scale_factor": self.scale_factor}

    def extra_repr(self) -> str:
        return describe(
            self.name,
            **self._target(),
            mode=self.mode,
            align_corners=self.align_corners,
            align_mode=self.align_mode,
            data_format=self.data_format,
        )


class UpsamplingNearest2D(Upsample):
    """Resizes images by repeating pixels."""

    def __init__(
        self, size: Any = None, scale_factor: Any = None, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(size, scale_factor, "nearest", False, 0, data_format, name=name)

    def extra_repr(self) -> str:
        return describe(self.name, **self._target(), data_format=self.data_format)


class UpsamplingBilinear2D(Upsample):
    """Resizes images bilinearly, with their corners aligned."""

    def __init__(
        self, size: Any = None, scale_factor: Any = None, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(size, scale_factor, "bilinear", True, 0, data_format, name=name)

    def extra_repr(self) -> str:
        return describe(self.name, **self._target(), data_format=self.data_format)


class Flatten(Layer):
    """Merges the axes from `start_axis` to `stop_axis`, both included."""

    @keywords(start_axis="start_dim", stop_axis="end_dim")
    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_axis, self.stop_axis)


class Unflatten(Layer):
    """Splits one axis into `shape`."""

    @keywords(axis="dim", shape="unflattened_size")
    def __init__(self, axis: int, shape: Any, name: str | None = None) -> None:
        super().__init__()
        self.axis, self.shape, self.name = axis, shape, name

    def forward(self, input: Tensor) -> Tensor:
        return sampan.unflatten(input, self.axis, self.shape)

    def extra_repr(self) -> str:
        return describe(self.name, axis=self.axis, shape=self.shape)
