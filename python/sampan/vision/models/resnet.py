"""ResNet, ResNeXt and wide ResNet."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import sampan.nn as nn
from sampan._C import Tensor
from sampan.vision.models._utils import Classifier, look_up
from sampan.vision.models._weights import builder

_BLOCK_COUNTS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1, groups: int = 1) -> nn.Layer:
    return nn.Conv2D(inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation, groups, bias_attr=False)


class BasicBlock(nn.Layer):
    """Two 3 x 3 convolutions beside a shortcut."""

    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        if (groups, base_width, dilation) != (1, 64, 1):
            raise ValueError("BasicBlock: groups, base_width and dilation can be changed in BottleneckBlock only")
        norm = norm_layer or nn.BatchNorm2D
        self.conv1, self.bn1, self.relu = _conv(inplanes, planes, 3, stride), norm(planes), nn.ReLU()
        self.conv2, self.bn2 = _conv(planes, planes, 3), norm(planes)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class BottleneckBlock(nn.Layer):
    """A 3 x 3 convolution between a narrowing and a widening one, beside a shortcut."""

    expansion = 4

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        norm, inner, outer = norm_layer or nn.BatchNorm2D, planes * base_width // 64 * groups, planes * self.expansion
        self.conv1, self.bn1 = _conv(inplanes, inner, 1), norm(inner)
        self.conv2, self.bn2 = _conv(inner, inner, 3, stride, dilation, groups), norm(inner)
        self.conv3, self.bn3, self.relu = _conv(inner, outer, 1), norm(outer), nn.ReLU()
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        y = self.relu(self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))))
        return self.relu(self.bn3(self.conv3(y)) + (x if self.downsample is None else self.downsample(x)))


class ResNet(Classifier):
    """A residual network of the class `block`. A bottleneck starts with `groups` groups of `width` channels."""

    def __init__(
        self,
        block: Any,
        depth: int = 50,
        width: int = 64,
        num_classes: int = 1000,
        with_pool: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__(num_classes, with_pool)
        self.groups, self.base_width, self.inplanes = groups, width, 64
        self.conv1, self.bn1 = _conv(3, 64, 7, 2), nn.BatchNorm2D(64)
        self.relu, self.maxpool = nn.ReLU(), nn.MaxPool2D(3, 2, 1)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            self._make_layer(block, 64 << stage, count, 2 if stage else 1)
            for stage, count in enumerate(look_up("ResNet", "depth", depth, _BLOCK_COUNTS))
        )
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.fc = nn.Linear(self.inplanes, num_classes)

    def _make_layer(self, block: Any, planes: int, blocks: int, stride: int = 1) -> nn.Layer:
        inputs, outputs, shortcut = self.inplanes, planes * block.expansion, None
        if stride > 1 or inputs != outputs:
            shortcut = nn.Sequential(_conv(inputs, outputs, 1, stride), nn.BatchNorm2D(outputs))
        self.inplanes = outputs
        starts = [(inputs, planes, stride, shortcut)] + [(outputs, planes, 1, None)] * (blocks - 1)
        return nn.Sequential(*(block(*start, self.groups, self.base_width, 1, nn.BatchNorm2D) for start in starts))

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        return self._finish(self.layer4(self.layer3(self.layer2(self.layer1(x)))), "avgpool", "fc")


resnet18 = builder("resnet18", ResNet, block=BasicBlock, depth=18)
resnet34 = builder("resnet34", ResNet, block=BasicBlock, depth=34)
resnet50 = builder("resnet50", ResNet, block=BottleneckBlock, depth=50)
resnet101 = builder("resnet101", ResNet, block=BottleneckBlock, depth=101)
resnet152 = builder("resnet152", ResNet, block=BottleneckBlock, depth=152)
resnext50_32x4d = builder("resnext50_32x4d", ResNet, block=BottleneckBlock, depth=50, groups=32, width=4)
resnext50_64x4d = builder("resnext50_64x4d", ResNet, block=BottleneckBlock, depth=50, groups=64, width=4)
resnext101_32x4d = builder("resnext101_32x4d", ResNet, block=BottleneckBlock, depth=101, groups=32, width=4)
resnext101_64x4d = builder("resnext101_64x4d", ResNet, block=BottleneckBlock, depth=101, groups=64, width=4)
resnext152_32x4d = builder("resnext152_32x4d", ResNet, block=BottleneckBlock, depth=152, groups=32, width=4)
resnext152_64x4d = builder("resnext152_64x4d", ResNet, block=BottleneckBlock, depth=152, groups=64, width=4)
wide_resnet50_2 = builder("wide_resnet50_2", ResNet, block=BottleneckBlock, depth=50, width=128)
wide_resnet101_2 = builder("wide_resnet101_2", ResNet, block=BottleneckBlock, depth=101, width=128)
