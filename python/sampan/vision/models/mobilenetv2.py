"""MobileNet v2."""

from __future__ import annotations

from typing import Any

import sampan.nn as nn
from sampan._C import Tensor
from sampan.vision.models._utils import Classifier, round_channels
from sampan.vision.models._weights import Pretrained, at_scale, with_weights
from sampan.vision.ops import ConvNormActivation

# Expansion, channels, blocks, and the stride of the first.
_STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Layer:
    return ConvNormActivation(inputs, outputs, kernel, stride, groups=groups, activation_layer=nn.ReLU6)


class _Block(nn.Layer):
    def __init__(self, inputs: int, inner: int, outputs: int, stride: int) -> None:
        super().__init__()
        self._has_shortcut = stride == 1 and inputs == outputs
        layers = [_conv(inputs, inner, 1)] if inner != inputs else []
        layers += [_conv(inner, inner, 3, stride, inner), nn.Conv2D(inner, outputs, 1, bias_attr=False)]
        self.conv = nn.Sequential(*layers, nn.BatchNorm2D(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x) if self._has_shortcut else self.conv(x)


class MobileNetV2(Classifier):
    """Inverted residual blocks with linear bottlenecks. `scale` multiplies the channels."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        width, self.last_channel = round_channels(32 * scale), round_channels(1280 * max(scale, 1))
        layers = [_conv(3, width, 3, 2)]
        for expansion, channels, count, first_stride in _STAGES:
            for stride in [first_stride] + [1] * (count - 1):
                inputs, width = width, round_channels(channels * scale)
                layers.append(_Block(inputs, inputs * expansion, width, stride))
        self.features = nn.Sequential(*layers, _conv(width, self.last_channel, 1))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(self.last_channel, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        return self._finish(self.features(x), "pool2d_avg", "classifier")


def mobilenet_v2(pretrained: Pretrained = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV2:
    """`MobileNetV2`. `pretrained` is a file, or True for the ImageNet weights at scale 1."""
    return with_weights(MobileNetV2(scale, **kwargs), at_scale("mobilenet_v2", scale), pretrained)
