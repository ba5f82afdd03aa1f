"""A building block of convolutional networks."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

import sampan.nn as nn


class ConvNormActivation(nn.Sequential):
    """A convolution, padded by default to keep the size, and then a norm and an activation unless those are None."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sequence[int] = 3,
        stride: int | Sequence[int] = 1,
        padding: int | str | Sequence[int] | None = None,
        groups: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = nn.BatchNorm2D,
        activation_layer: Callable[[], nn.Layer] | None = nn.ReLU,
        dilation: int = 1,
        bias: bool | None = None,
    ) -> None:
        margins = (np.subtract(kernel_size, 1) // 2 * dilation).tolist() if padding is None else padding
        bias_attr = None if (norm_layer is None if bias is None else bias) else False
        conv = nn.Conv2D(in_channels, out_channels, kernel_size, stride, margins, dilation, groups, bias_attr=bias_attr)
        norm = [norm_layer(out_channels)] if norm_layer else []
        super().__init__(conv, *norm, *([activation_layer()] if activation_layer else []))
