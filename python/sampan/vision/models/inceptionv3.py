"""Inception v3."""

from __future__ import annotations

import sampan
import sampan.nn as nn
from sampan._C import Tensor
from sampan.vision.models._utils import Classifier, chain, uniform, unscaled_dropout
from sampan.vision.models._weights import builder
from sampan.vision.ops import ConvNormActivation

# A step is a convolution: its channels, kernel height and width, and stride. One of stride 2 is not padded.
Step = tuple[int, int, int, int]


def _conv(inputs: int, outputs: int, height: int, width: int, stride: int) -> nn.Layer:
    return ConvNormActivation(inputs, outputs, (height, width), stride, (height // 2, width // 2) if stride == 1 else 0)


class _Mixed(nn.Layer):
    """Branches of steps side by side, and then a pooled one: averaged and projected to `pooled` channels, or if that is
    0 a strided maximum. With `forks`, the last two steps of a branch read one input, and both results are kept."""

    def __init__(self, inputs: int, pooled: int, forks: bool = False, **branches: list[Step]) -> None:
        super().__init__()
        self._routes: list[tuple[list[str], list[str]]] = []
        for branch, steps in branches.items():
            stem = len(steps) - 2 if forks and len(steps) > 1 else len(steps)
            suffixes = [*(f"_{n + 1}" for n in range(stem)), f"_{stem + 1}a", f"_{stem + 1}b"] if steps[1:] else [""]
            names = [branch + suffix for suffix in suffixes[: len(steps)]]
            for position, (name, step) in enumerate(zip(names, steps)):
                self.add_sublayer(name, _conv(steps[min(position, stem) - 1][0] if position else inputs, *step))
            self._routes.append((names[:stem], names[stem:]))
        self.branch_pool = nn.AvgPool2D(3, 1, 1, exclusive=False) if pooled else nn.MaxPool2D(3, 2)
        if pooled:
            self.branch_pool_conv = _conv(inputs, pooled, 1, 1, 1)
        self._routes.append((["branch_pool", "branch_pool_conv"] if pooled else ["branch_pool"], []))

    def forward(self, x: Tensor) -> Tensor:
        results = []
        for stem, forks in self._routes:
            y = x
            for name in stem:
                y = getattr(self, name)(y)
            results += [getattr(self, name)(y) for name in forks] or [y]
        return sampan.concat(results, 1)


def _square(channels: int, kernel: int = 1, stride: int = 1) -> Step:
    return channels, kernel, kernel, stride


def _blocks() -> list[nn.Layer]:
    blocks: list[nn.Layer] = []
    double, five = [_square(64), _square(96, 3)], [_square(48), _square(64, 5)]
    for inputs, pooled in ((192, 32), (256, 64), (288, 64)):
        blocks += [_Mixed(inputs, pooled, branch1x1=[_square(64)], branch5x5=five, branch3x3dbl=[*double, double[1]])]
    blocks += [_Mixed(288, 0, branch3x3=[_square(384, 3, 2)], branch3x3dbl=[*double, _square(96, 3, 2)])]
    for inner in (128, 160, 160, 192):
        row, column = (inner, 1, 7, 1), (inner, 7, 1, 1)
        once, twice = [_square(inner), row, (192, 7, 1, 1)], [_square(inner), column, row, column, (192, 1, 7, 1)]
        blocks += [_Mixed(768, 192, branch1x1=[_square(192)], branch7x7=once, branch7x7dbl=twice)]
    seven = [_square(192), (192, 1, 7, 1), (192, 7, 1, 1), _square(192, 3, 2)]
    blocks += [_Mixed(768, 0, branch3x3=[_square(192), _square(320, 3, 2)], branch7x7x3=seven)]
    fork = [(384, 1, 3, 1), (384, 3, 1, 1)]
    once, twice = [_square(384), *fork], [_square(448), _square(384, 3), *fork]
    for inputs in (1280, 2048):
        blocks += [_Mixed(inputs, 192, True, branch1x1=[_square(320)], branch3x3=once, branch3x3dbl=twice)]
    return blocks


class InceptionV3(Classifier):
    """The Inception network with factorised convolutions, trained on 299 x 299 images."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.inception_stem = chain(
            conv_1a_3x3=ConvNormActivation(3, 32, 3, 2, 0),
            conv_2a_3x3=ConvNormActivation(32, 32, 3, 1, 0),
            conv_2b_3x3=ConvNormActivation(32, 64, 3),
            max_pool=nn.MaxPool2D(3, 2),
            conv_3b_1x1=ConvNormActivation(64, 80, 1),
            conv_4a_3x3=ConvNormActivation(80, 192, 3, 1, 0),
            last_pool=nn.MaxPool2D(3, 2),
        )
        self.inception_block_list = nn.Sequential(*_blocks())
        if with_pool:
            self.avg_pool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.dropout, self.fc = unscaled_dropout(0.2), nn.Linear(2048, num_classes, uniform(2048))

    def forward(self, x: Tensor) -> Tensor:
        return self._finish(self.inception_block_list(self.inception_stem(x)), "avg_pool", "dropout", "fc")


inception_v3 = builder("inception_v3", InceptionV3)
