"""VGG."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import sampan.nn as nn
from sampan._C import Tensor
from sampan.vision.models._utils import Classifier
from sampan.vision.models._weights import Pretrained, with_weights


class VGG(Classifier):
    """Three linear layers on top of `features`, which must give 512 channels."""

    def __init__(self, features: nn.Layer, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.features = features
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(7)
        if num_classes > 0:
            hidden = [part for n in (512 * 7 * 7, 4096) for part in (nn.Linear(n, 4096), nn.ReLU(), nn.Dropout())]
            self.classifier = nn.Sequential(*hidden, nn.Linear(4096, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        return self._finish(self.features(x), "avgpool", "classifier")


def make_layers(cfg: Sequence[int | str], batch_norm: bool = False) -> nn.Sequential:
    """The features of a VGG: a 3 x 3 convolution for each width in `cfg`, and a max pool for each "M"."""
    layers: list[nn.Layer] = []
    inputs = 3
    for width in cfg:
        if isinstance(width, str):
            layers.append(nn.MaxPool2D(2))
        else:
            layers.append(nn.Conv2D(inputs, width, 3, padding=1))
            layers += [nn.BatchNorm2D(width), nn.ReLU()] if batch_norm else [nn.ReLU()]
            inputs = width
    return nn.Sequential(*layers)


def _builder(*depths: int) -> Callable[..., VGG]:
    name = f"vgg{sum(depths) + 3}"
    plan: list[Any] = [step for width, n in zip((64, 128, 256, 512, 512), depths) for step in (*[width] * n, "M")]

    def build(pretrained: Pretrained = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
        """A VGG of the depth in this function's name. `pretrained` is a file, or True for the ImageNet weights."""
        model = VGG(make_layers(plan, batch_norm), **kwargs)
        return with_weights(model, f"{name} with batch_norm" if batch_norm else name, pretrained)

    build.__name__ = build.__qualname__ = name
    return build


vgg11 = _builder(1, 1, 2, 2, 2)
vgg13 = _builder(2, 2, 2, 2, 2)
vgg16 = _builder(2, 2, 3, 3, 3)
vgg19 = _builder(2, 2, 4, 4, 4)
