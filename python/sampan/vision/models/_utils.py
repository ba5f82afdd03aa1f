"""Parts that several models share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import sampan
import sampan.nn as nn
from sampan._C import Tensor


def chain(**layers: nn.Layer) -> nn.Sequential:
    """Layers applied in turn, under the names that Paddle's weights files use."""
    return nn.Sequential(*layers.items())


def uniform(fan_in: float) -> Any:
    """The attribute of a parameter that starts within 1 / sqrt(fan_in) of zero."""
    return sampan.ParamAttr(initializer=nn.initializer.Uniform(-(fan_in**-0.5), fan_in**-0.5))


def unscaled_dropout(rate: float) -> nn.Layer:
    return nn.Dropout(rate, mode="downscale_in_infer")


def look_up(model: str, argument: str, key: Any, table: Mapping[Any, Any]) -> Any:
    if key not in table:
        raise ValueError(f"{model}: {argument} is {key!r}; it must be one of {', '.join(map(repr, table))}")
    return table[key]


def round_channels(count: float) -> int:
    """The nearest positive multiple of 8, or the next if that would lose more than a tenth."""
    nearest = max(8, int(count + 4) // 8 * 8)
    return nearest + 8 if nearest < 0.9 * count else nearest


class Classifier(nn.Layer):
    """A network whose head is left out if `num_classes` is not positive, and its last pooling if not `with_pool`."""

    def __init__(self, num_classes: int, with_pool: bool) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool

    def _through(self, x: Tensor, *names: str) -> Tensor:
        """Applies sublayers by name, so that one that the user has replaced takes effect."""
        for name in names:
            x = getattr(self, name)(x)
        return x

    def _finish(self, x: Tensor, pool: str, *head: str) -> Tensor:
        if self.with_pool:
            x = self._through(x, pool)
        return self._through(x.flatten(1), *head) if self.num_classes > 0 else x
