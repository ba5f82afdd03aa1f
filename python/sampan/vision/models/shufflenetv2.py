"""ShuffleNet v2."""

from __future__ import annotations

from typing import Any

import sampan
import sampan.nn as nn
from sampan._C import Tensor
from sampan.nn.functional import channel_shuffle
from sampan.vision.models._utils import Classifier, look_up
from sampan.vision.models._weights import builder
from sampan.vision.ops import ConvNormActivation

# For each scale, the channels of the three stages and of the last convolution.
_CHANNELS = {
    0.25: (24, 48, 96, 512),
    0.33: (32, 64, 128, 512),
    0.5: (48, 96, 192, 1024),
    1.0: (116, 232, 464, 1024),
    1.5: (176, 352, 704, 1024),
    2.0: (224, 488, 976, 2048),  # the paper has 244, but Paddle's weights have 224
}
_ACTIVATIONS = {"relu": nn.ReLU, "swish": nn.Swish, None: None}


def _pointwise(inputs: int, outputs: int, act: Any) -> nn.Layer:
    return ConvNormActivation(inputs, outputs, 1, activation_layer=act)


def _depthwise(channels: int, stride: int) -> nn.Layer:
    return ConvNormActivation(channels, channels, 3, stride, groups=channels, activation_layer=None)


class _Unit(nn.Layer):
    def __init__(self, half: int, act: Any) -> None:
        super().__init__()
        self._conv_pw, self._conv_dw = _pointwise(half, half, act), _depthwise(half, 1)
        self._conv_linear = _pointwise(half, half, act)

    def forward(self, x: Tensor) -> Tensor:
        kept, changed = x.chunk(2, 1)
        return channel_shuffle(sampan.concat([kept, self._conv_linear(self._conv_dw(self._conv_pw(changed)))], 1), 2)


class _StridedUnit(nn.Layer):
    def __init__(self, inputs: int, half: int, act: Any) -> None:
        super().__init__()
        self._conv_dw_1, self._conv_linear_1 = _depthwise(inputs, 2), _pointwise(inputs, half, act)
        self._conv_pw_2, self._conv_dw_2 = _pointwise(inputs, half, act), _depthwise(half, 2)
        self._conv_linear_2 = _pointwise(half, half, act)

    def forward(self, x: Tensor) -> Tensor:
        halves = [self._conv_linear_1(self._conv_dw_1(x)), self._conv_linear_2(self._conv_dw_2(self._conv_pw_2(x)))]
        return channel_shuffle(sampan.concat(halves, 1), 2)


class ShuffleNetV2(Classifier):
    """Units that each change half of the channels and then interleave the halves."""

    def __init__(
        self, scale: float = 1.0, act: str | None = "relu", num_classes: int = 1000, with_pool: bool = True
    ) -> None:
        super().__init__(num_classes, with_pool)
        self.scale, width = scale, 24
        *widths, last = look_up("ShuffleNetV2", "scale", scale, _CHANNELS)
        activation = look_up("ShuffleNetV2", "act", act, _ACTIVATIONS)
        self._conv1 = ConvNormActivation(3, width, 3, 2, activation_layer=activation)
        self._max_pool = nn.MaxPool2D(3, 2, 1)
        for stage, count, outputs in zip((2, 3, 4), (4, 8, 4), widths):
            self.add_sublayer(f"{stage}_1", _StridedUnit(width, outputs // 2, activation))
            for number in range(2, count + 1):
                self.add_sublayer(f"{stage}_{number}", _Unit(outputs // 2, activation))
            width = outputs
        self._last_conv = _pointwise(width, last, activation)
        self._trunk = list(self._sub_layers)
        if with_pool:
            self._pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self._fc = nn.Linear(last, num_classes)

    def forward(self, inputs: Tensor) -> Tensor:
        return self._finish(self._through(inputs, *self._trunk), "_pool2d_avg", "_fc")


shufflenet_v2_x0_25 = builder("shufflenet_v2_x0_25", ShuffleNetV2, scale=0.25)
shufflenet_v2_x0_33 = builder("shufflenet_v2_x0_33", ShuffleNetV2, scale=0.33)
shufflenet_v2_x0_5 = builder("shufflenet_v2_x0_5", ShuffleNetV2, scale=0.5)
shufflenet_v2_x1_0 = builder("shufflenet_v2_x1_0", ShuffleNetV2, scale=1.0)
shufflenet_v2_x1_5 = builder("shufflenet_v2_x1_5", ShuffleNetV2, scale=1.5)
shufflenet_v2_x2_0 = builder("shufflenet_v2_x2_0", ShuffleNetV2, scale=2.0)
shufflenet_v2_swish = builder("shufflenet_v2_swish", ShuffleNetV2, scale=1.0, act="swish")
