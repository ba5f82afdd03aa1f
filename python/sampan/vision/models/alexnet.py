"""AlexNet."""

from __future__ import annotations

import sampan.nn as nn
from sampan._C import Tensor
from sampan.nn.functional import relu
from sampan.vision.models._utils import chain, uniform, unscaled_dropout
from sampan.vision.models._weights import builder


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1, padding: int = 1) -> nn.Layer:
    fan_in = inputs * kernel**2
    return nn.Conv2D(inputs, outputs, kernel, stride, padding, weight_attr=uniform(fan_in), bias_attr=uniform(fan_in))


def _pooled(conv: nn.Layer) -> nn.Layer:
    return chain(_conv=conv, relu=nn.ReLU(), _pool=nn.MaxPool2D(3, 2))


class AlexNet(nn.Layer):
    """Five convolutions and three linear layers, for 224 x 224 images."""

    def __init__(self, num_classes: int = 1000) -> None:
        super().__init__()
        self.num_classes = num_classes
        self._conv1, self._conv2 = _pooled(_conv(3, 64, 11, 4, 2)), _pooled(_conv(64, 192, 5, 1, 2))
        self._conv3, self._conv4, self._conv5 = _conv(192, 384, 3), _conv(384, 256, 3), _pooled(_conv(256, 256, 3))
        if num_classes > 0:
            width = 256 * 6 * 6
            start = uniform(width)
            self._drop1, self._fc6 = unscaled_dropout(0.5), nn.Linear(width, 4096, start, start)
            self._drop2, self._fc7 = unscaled_dropout(0.5), nn.Linear(4096, 4096, start, start)
            self._fc8 = nn.Linear(4096, num_classes, start, start)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._conv2(self._conv1(inputs))
        x = self._conv5(relu(self._conv4(relu(self._conv3(x)))))
        if self.num_classes <= 0:
            return x
        x = relu(self._fc6(self._drop1(x.flatten(1))))
        return self._fc8(relu(self._fc7(self._drop2(x))))


alexnet = builder("alexnet", AlexNet)
