"""Zeroing random elements or channels during training."""

from __future__ import annotations

import sampan
from sampan import _C
from sampan._decorators import in_place, keywords
from sampan._errors import explained
from sampan._typing import Axes, Tensor
from sampan.framework.mode import by_phase

__all__ = ["alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout"]

# What SELU tends to below zero.
_SELU_FLOOR = -1.7580993408473766
_MODES = ("upscale_in_train", "downscale_in_infer")


def _dropped(x: Tensor, p: float, axis: Axes, training: bool, upscales: bool) -> Tensor:
    if training:
        scale = 1 / (1 - p) if upscales and p < 1 else 1.0
        return by_phase(lambda drops: _C.dropout(x, p, scale, axis) if drops else x if upscales else x * (1 - p), True)
    return x * (1 - p)


_drop_in_place = in_place(_dropped)


@keywords(x="input")
def dropout(
    x: Tensor,
    p: float | Tensor = 0.5,
    axis: Axes = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """x with each element zeroed with the probability p. With `axis`, the choice varies along those axes alone.

    `upscale_in_train` divides the others by 1 - p, and outside training gives x itself. `downscale_in_infer` leaves
    them as they are, and outside training multiplies x by 1 - p.
    """
    if mode not in _MODES:
        raise ValueError(f"dropout: mode must be {' or '.join(_MODES)}, not {mode!r}")
    p = float(p)
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p must be in [0, 1], not {p}")
    upscales = mode == "upscale_in_train"
    if p == 0 or (upscales and not training):
        return x
    return (_drop_in_place if inplace else _dropped)(x, p, axis, training, upscales)


def _batch_and_channel(op: str, x: Tensor, data_format: str, formats: tuple[str, str]) -> list[int]:
    if data_format not in formats:
        raise ValueError(f"{op}: data_format must be {' or '.join(formats)}, not {data_format!r}")
    if x.ndim != len(data_format):
        raise ValueError(f"{op}: x must have {len(data_format)} axes, but it is {list(x.shape)}")
    return [0, data_format.index("C")]


@explained
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of a tensor that is [C, L] or [N, C, L]."""
    if input.ndim not in (2, 3):
        raise ValueError(f"dropout1d: the input must have 2 or 3 axes, but it is {list(input.shape)}")
    return dropout(input, p, list(range(input.ndim - 1)), training, inplace)


@explained
def dropout2d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """`dropout` of whole channels of images."""
    return dropout(x, p, _batch_and_channel("dropout2d", x, data_format, ("NCHW", "NHWC")), training)


@explained
def dropout3d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """`dropout` of whole channels of volumes."""
    return dropout(x, p, _batch_and_channel("dropout3d", x, data_format, ("NCDHW", "NDHWC")), training)


def _alpha_dropout(op: str, x: Tensor, p: float, training: bool, varying_axes: int) -> Tensor:
    if not 0 <= p <= 1:
        raise ValueError(f"{op}: p must be in [0, 1], not {p}")
    if p == 0 or not training:
        return x
    shape = [*x.shape[:varying_axes], *[1] * (x.ndim - varying_axes)]
    kept = sampan.uniform(shape, "float32", 0.0, 1.0) >= p
    gain = ((1 - p) * (1 + p * _SELU_FLOOR**2)) ** -0.5 if p < 1 else 0.0
    return by_phase(lambda drops: (_C.where(kept, x, _SELU_FLOOR) - p * _SELU_FLOOR) * gain if drops else x, True)


@explained
def alpha_dropout(x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None) -> Tensor:
    """Dropout for SELU networks, which keeps a mean of zero and a variance of one."""
    return _alpha_dropout("alpha_dropout", x, p, training, x.ndim)


@explained
def feature_alpha_dropout(x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None) -> Tensor:
    """`alpha_dropout` of whole channels."""
    if x.ndim < 2:
        raise ValueError(f"feature_alpha_dropout: x must have a batch and channels, but it is {list(x.shape)}")
    return _alpha_dropout("feature_alpha_dropout", x, p, training, 2)
