"""GoogLeNet, the first Inception network."""

from __future__ import annotations

import sampan
import sampan.nn as nn
from sampan._C import Tensor
from sampan.nn.functional import relu
from sampan.vision.models._utils import Classifier, chain, uniform, unscaled_dropout
from sampan.vision.models._weights import builder

# Channels: the input, the 1 x 1 branch, before and after the 3 x 3, before and after the 5 x 5, and the pooled branch.
_BLOCKS = {
    "_ince3a": (192, 64, 96, 128, 16, 32, 32),
    "_ince3b": (256, 128, 128, 192, 32, 96, 64),
    "_ince4a": (480, 192, 96, 208, 16, 48, 64),
    "_ince4b": (512, 160, 112, 224, 24, 64, 64),
    "_ince4c": (512, 128, 128, 256, 24, 64, 64),
    "_ince4d": (512, 112, 144, 288, 32, 64, 64),
    "_ince4e": (528, 256, 160, 320, 32, 128, 128),
    "_ince5a": (832, 256, 160, 320, 32, 128, 128),
    "_ince5b": (832, 384, 192, 384, 48, 128, 128),
}


def _conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Layer:
    return chain(_conv=nn.Conv2D(inputs, outputs, kernel, stride, kernel // 2, bias_attr=False))


class _Inception(nn.Layer):
    def __init__(self, inputs: int, out1: int, in3: int, out3: int, in5: int, out5: int, pooled: int) -> None:
        super().__init__()
        self._conv1 = _conv(inputs, out1)
        self._conv3r, self._conv3 = _conv(inputs, in3), _conv(in3, out3, 3)
        self._conv5r, self._conv5 = _conv(inputs, in5), _conv(in5, out5, 5)
        self._pool, self._convprj = nn.MaxPool2D(3, 1, 1), _conv(inputs, pooled)

    def forward(self, x: Tensor) -> Tensor:
        wide = [self._conv3(self._conv3r(x)), self._conv5(self._conv5r(x))]
        return relu(sampan.concat([self._conv1(x), *wide, self._convprj(self._pool(x))], 1))


class GoogLeNet(Classifier):
    """Gives the results of its main head and of two auxiliary ones, which need 224 x 224 images."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self._conv, self._pool = _conv(3, 64, 7, 2), nn.MaxPool2D(3, 2)
        self._conv_1, self._conv_2 = _conv(64, 64), _conv(64, 192, 3)
        for name, channels in _BLOCKS.items():
            self.add_sublayer(name, _Inception(*channels))
        if with_pool:
            self._pool_5, self._pool_o1, self._pool_o2 = nn.AdaptiveAvgPool2D(1), nn.AvgPool2D(5, 3), nn.AvgPool2D(5, 3)
        if num_classes > 0:
            self._drop, self._fc_out = unscaled_dropout(0.4), nn.Linear(1024, num_classes, uniform(1024 / 3))
            for head, inputs in ((1, 512), (2, 528)):
                self.add_sublayer(f"_conv_o{head}", _conv(inputs, 128))
                self.add_sublayer(f"_fc_o{head}", nn.Linear(1152, 1024, uniform(2048 / 3)))
                self.add_sublayer(f"_drop_o{head}", unscaled_dropout(0.7))
                self.add_sublayer(f"_out{head}", nn.Linear(1024, num_classes, uniform(1024 / 3)))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = self._through(inputs, "_conv", "_pool", "_conv_1", "_conv_2", "_pool")
        early = self._through(x, "_ince3a", "_ince3b", "_pool", "_ince4a")
        late = self._through(early, "_ince4b", "_ince4c", "_ince4d")
        x = self._through(late, "_ince4e", "_pool", "_ince5a", "_ince5b")
        if self.with_pool:
            early, late = self._pool_o1(early), self._pool_o2(late)
        if self.num_classes > 0:
            early = self._out1(self._drop_o1(relu(self._fc_o1(self._conv_o1(early).flatten(1)))))
            late = self._out2(self._drop_o2(self._fc_o2(self._conv_o2(late).flatten(1))))  # trained without a ReLU
        return self._finish(x, "_pool_5", "_drop", "_fc_out"), early, late


googlenet = builder("googlenet", GoogLeNet)
