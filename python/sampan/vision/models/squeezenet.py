"""SqueezeNet."""

from __future__ import annotations

import sampan
import sampan.nn as nn
from sampan._C import Tensor
from sampan.nn.functional import relu
from sampan.vision.models._utils import Classifier, chain, look_up, unscaled_dropout
from sampan.vision.models._weights import builder

# The first convolution's channels, kernel and padding, and the fire modules that follow a max pool.
_VERSIONS = {"1.0": (96, 7, 0, (1, 4, 8)), "1.1": (64, 3, 1, (1, 3, 5))}


def _conv(inputs: int, outputs: int, kernel: int) -> nn.Layer:
    return chain(_conv=nn.Conv2D(inputs, outputs, kernel, padding=kernel // 2), relu=nn.ReLU())


class _Fire(nn.Layer):
    def __init__(self, inputs: int, narrow: int) -> None:
        super().__init__()
        self._conv = _conv(inputs, narrow, 1)
        self._conv_path1, self._conv_path2 = _conv(narrow, 4 * narrow, 1), _conv(narrow, 4 * narrow, 3)

    def forward(self, x: Tensor) -> Tensor:
        x = self._conv(x)
        return sampan.concat([self._conv_path1(x), self._conv_path2(x)], 1)


class SqueezeNet(Classifier):
    """Eight fire modules, and a convolution for a head. `version` is "1.0" or "1.1"."""

    def __init__(self, version: str, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        width, kernel, padding, after_pools = look_up("SqueezeNet", "version", version, _VERSIONS)
        self.version = version
        self._conv, self._pool = nn.Conv2D(3, width, kernel, 2, padding), nn.MaxPool2D(3, 2)
        self._route: list[str] = []
        for number, narrow in enumerate((16, 16, 32, 32, 48, 48, 64, 64), 1):
            self.add_sublayer(name := f"_conv{number}", _Fire(width, narrow))
            self._route += ["_pool", name] if number in after_pools else [name]
            width = 8 * narrow
        if num_classes > 0:
            self._drop, self._conv9 = unscaled_dropout(0.5), nn.Conv2D(width, num_classes, 1)
            self._route += ["_drop", "_conv9"]
        self._avg_pool = nn.AdaptiveAvgPool2D(1)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._through(relu(self._conv(inputs)), *self._route)
        return self._avg_pool(relu(x)).flatten(1) if self.with_pool else x


squeezenet1_0 = builder("squeezenet1_0", SqueezeNet, version="1.0")
squeezenet1_1 = builder("squeezenet1_1", SqueezeNet, version="1.1")
