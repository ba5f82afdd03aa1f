"""MobileNet v3."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import sampan.nn as nn
from sampan._C import Tensor
from sampan.nn import Hardswish, ReLU
from sampan.nn.functional import hardsigmoid, relu
from sampan.vision.models._utils import Classifier, round_channels
from sampan.vision.models._weights import Pretrained, at_scale, with_weights
from sampan.vision.ops import ConvNormActivation

# Inner and outer channels, kernel, stride, whether there is a gate, and the activation.
Plan = Sequence[tuple[int, int, int, int, bool, type[nn.Layer]]]
_SMALL: Plan = (
    (16, 16, 3, 2, True, ReLU),
    (72, 24, 3, 2, False, ReLU),
    (88, 24, 3, 1, False, ReLU),
    (96, 40, 5, 2, True, Hardswish),
    (240, 40, 5, 1, True, Hardswish),
    (240, 40, 5, 1, True, Hardswish),
    (120, 48, 5, 1, True, Hardswish),
    (144, 48, 5, 1, True, Hardswish),
    (288, 96, 5, 2, True, Hardswish),
    (576, 96, 5, 1, True, Hardswish),
    (576, 96, 5, 1, True, Hardswish),
)
_LARGE: Plan = (
    (16, 16, 3, 1, False, ReLU),
    (64, 24, 3, 2, False, ReLU),
    (72, 24, 3, 1, False, ReLU),
    (72, 40, 5, 2, True, ReLU),
    (120, 40, 5, 1, True, ReLU),
    (120, 40, 5, 1, True, ReLU),
    (240, 80, 3, 2, False, Hardswish),
    (200, 80, 3, 1, False, Hardswish),
    (184, 80, 3, 1, False, Hardswish),
    (184, 80, 3, 1, False, Hardswish),
    (480, 112, 3, 1, True, Hardswish),
    (672, 112, 3, 1, True, Hardswish),
    (672, 160, 5, 2, True, Hardswish),
    (960, 160, 5, 1, True, Hardswish),
    (960, 160, 5, 1, True, Hardswish),
)

_norm = functools.partial(nn.BatchNorm2D, epsilon=1e-3, momentum=0.99)


def _conv(inputs: int, outputs: int, activation: Any, kernel: int = 1, stride: int = 1, groups: int = 1) -> nn.Layer:
    return ConvNormActivation(inputs, outputs, kernel, stride, None, groups, _norm, activation)


class _Gate(nn.Layer):
    """Squeeze and excitation."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = round_channels(channels // 4)
        self.avgpool = nn.AdaptiveAvgPool2D(1)
        self.fc1, self.fc2 = nn.Conv2D(channels, narrow, 1), nn.Conv2D(narrow, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x * hardsigmoid(self.fc2(relu(self.fc1(self.avgpool(x)))))


class _Block(nn.Sequential):
    def __init__(self, inputs: int, inner: int, outputs: int, kernel: int, stride: int, gated: bool, act: Any) -> None:
        super().__init__()
        self._has_shortcut = stride == 1 and inputs == outputs
        if inner != inputs:
            self.expand_conv = _conv(inputs, inner, act)
        self.bottleneck_conv = _conv(inner, inner, act, kernel, stride, inner)
        if gated:
            self.mid_se = _Gate(inner)
        self.linear_conv = _conv(inner, outputs, None)

    def forward(self, input: Tensor) -> Tensor:
        y = super().forward(input)
        return input + y if self._has_shortcut else y


class _MobileNetV3(Classifier):
    def __init__(self, plan: Plan, hidden: int, scale: float, num_classes: int, with_pool: bool) -> None:
        super().__init__(num_classes, with_pool)
        self.scale, self.last_channel, width = scale, round_channels(hidden * scale), round_channels(16 * scale)
        self.conv, self.blocks = _conv(3, width, Hardswish, 3, 2), nn.Sequential()
        for inner, outer, kernel, stride, gated, act in plan:
            inputs, width = width, round_channels(outer * scale)
            self.blocks.append(_Block(inputs, round_channels(inner * scale), width, kernel, stride, gated, act))
        self.lastconv_out_channels = 6 * width
        self.lastconv = _conv(width, 6 * width, Hardswish)
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            first, last = nn.Linear(6 * width, self.last_channel), nn.Linear(self.last_channel, num_classes)
            self.classifier = nn.Sequential(first, Hardswish(), nn.Dropout(0.2), last)

    def forward(self, x: Tensor) -> Tensor:
        return self._finish(self.lastconv(self.blocks(self.conv(x))), "avgpool", "classifier")


class MobileNetV3Small(_MobileNetV3):
    """The MobileNet v3 of 11 blocks. `scale` multiplies the channels."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(_SMALL, 1024, scale, num_classes, with_pool)


class MobileNetV3Large(_MobileNetV3):
    """The MobileNet v3 of 15 blocks. `scale` multiplies the channels."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(_LARGE, 1280, scale, num_classes, with_pool)


def mobilenet_v3_small(pretrained: Pretrained = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV3Small:
    """`MobileNetV3Small`. `pretrained` is a file, or True for the ImageNet weights at scale 1."""
    return with_weights(MobileNetV3Small(scale, **kwargs), at_scale("mobilenet_v3_small", scale), pretrained)


def mobilenet_v3_large(pretrained: Pretrained = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV3Large:
    """`MobileNetV3Large`. `pretrained` is a file, or True for the ImageNet weights at scale 1."""
    return with_weights(MobileNetV3Large(scale, **kwargs), at_scale("mobilenet_v3_large", scale), pretrained)
