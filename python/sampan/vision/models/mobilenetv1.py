"""MobileNet v1."""

from __future__ import annotations

from typing import Any

import sampan.nn as nn
from sampan._C import Tensor
from sampan.vision.models._utils import Classifier, chain
from sampan.vision.models._weights import Pretrained, at_scale, with_weights
from sampan.vision.ops import ConvNormActivation

# Channels and stride.
_BLOCKS = {
    "conv2_1": (64, 1),
    "conv2_2": (128, 2),
    "conv3_1": (128, 1),
    "conv3_2": (256, 2),
    "conv4_1": (256, 1),
    "conv4_2": (512, 2),
    "conv5_1": (512, 1),
    "conv5_2": (512, 1),
    "conv5_3": (512, 1),
    "conv5_4": (512, 1),
    "conv5_5": (512, 1),
    "conv5_6": (1024, 2),
    "conv6": (1024, 1),
}


class MobileNetV1(Classifier):
    """Depthwise and pointwise convolutions in turn. `scale` multiplies the channels."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.scale = scale
        width = int(32 * scale)
        self.conv1 = ConvNormActivation(3, width, 3, 2)
        for name, (channels, stride) in _BLOCKS.items():
            inputs, width = width, int(channels * scale)
            depthwise = ConvNormActivation(inputs, inputs, 3, stride, groups=inputs)
            pointwise = ConvNormActivation(inputs, width, 1)
            self.add_sublayer(name, chain(_depthwise_conv=depthwise, _pointwise_conv=pointwise))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.fc = nn.Linear(width, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        return self._finish(self._through(x, "conv1", *_BLOCKS), "pool2d_avg", "fc")


def mobilenet_v1(pretrained: Pretrained = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV1:
    """`MobileNetV1`. `pretrained` is a file, or True for the ImageNet weights at scale 1."""
    return with_weights(MobileNetV1(scale, **kwargs), at_scale("mobilenet_v1", scale), pretrained)
