"""DenseNet."""

from __future__ import annotations

import sampan
import sampan.nn as nn
from sampan._C import Tensor
from sampan.vision.models._utils import Classifier, chain, look_up, uniform, unscaled_dropout
from sampan.vision.models._weights import builder

# The channels that each layer adds, and the layers of each block.
_PLANS = {
    121: (32, (6, 12, 24, 16)),
    161: (48, (6, 12, 36, 24)),
    169: (32, (6, 12, 32, 32)),
    201: (32, (6, 12, 48, 32)),
    264: (32, (6, 12, 64, 48)),
}


def _norm_then_conv(inputs: int, outputs: int, kernel: int) -> nn.Layer:
    norm = nn.BatchNorm(inputs, act="relu")
    return chain(_batch_norm=norm, _conv=nn.Conv2D(inputs, outputs, kernel, padding=kernel // 2, bias_attr=False))


class _Growth(nn.Sequential):
    """Appends `growth` channels to its input."""

    def __init__(self, inputs: int, inner: int, growth: int, dropout: float) -> None:
        super().__init__()
        self.bn_ac_func1, self.bn_ac_func2 = _norm_then_conv(inputs, inner, 1), _norm_then_conv(inner, growth, 3)
        if dropout:
            self.dropout_func = unscaled_dropout(dropout)

    def forward(self, input: Tensor) -> Tensor:
        return sampan.concat([input, super().forward(input)], 1)


class DenseNet(Classifier):
    """A network whose layers each read all the earlier ones of their block. `bn_size` widens the bottlenecks."""

    def __init__(
        self, layers: int = 121, bn_size: int = 4, dropout: float = 0.0, num_classes: int = 1000, with_pool: bool = True
    ) -> None:
        super().__init__(num_classes, with_pool)
        growth, counts = look_up("DenseNet", "layers", layers, _PLANS)
        width = 2 * growth
        stem = nn.Conv2D(3, width, 7, 2, 3, bias_attr=False)
        self.conv1_func = chain(_conv=stem, _batch_norm=nn.BatchNorm(width, act="relu"))
        self.pool2d_max = nn.MaxPool2D(3, 2, 1)
        for stage, count in enumerate(counts, 2):
            block = self.add_sublayer(f"db_conv_{stage}", nn.Sequential())
            for number in range(1, count + 1):
                block.add_sublayer(f"conv{stage}_{number}", _Growth(width, bn_size * growth, growth, dropout))
                width += growth
            if stage < 5:
                transition = chain(conv_ac_func=_norm_then_conv(width, width // 2, 1), pool2d_avg=nn.AvgPool2D(2))
                self.add_sublayer(f"tr_conv{stage}_blk", transition)
                width //= 2
        self.batch_norm = nn.BatchNorm(width, act="relu")
        self._trunk = list(self._sub_layers)
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.out = nn.Linear(width, num_classes, uniform(width))

    def forward(self, input: Tensor) -> Tensor:
        return self._finish(self._through(input, *self._trunk), "pool2d_avg", "out")


densenet121 = builder("densenet121", DenseNet, layers=121)
densenet161 = builder("densenet161", DenseNet, layers=161)
densenet169 = builder("densenet169", DenseNet, layers=169)
densenet201 = builder("densenet201", DenseNet, layers=201)
densenet264 = builder("densenet264", DenseNet, layers=264)
