"""`flops`: the multiply-adds of a network's layers, by Paddle's conventions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import sampan
import sampan.nn as nn
from sampan._C import Tensor
from sampan._table import format_table
from sampan.hapi.layer_calls import shapes_of, watch_run
from sampan.utils.layers_utils import flatten

__all__ = ["flops"]


def _convolution(layer: Any, x: Tensor, y: Tensor) -> int:
    return y.size * (layer.weight.size // layer._out_channels + (layer.bias is not None))


def _adaptive_pool(layer: Any, x: Tensor, y: Tensor) -> int:
    return y.size * (math.prod(before // after for before, after in zip(x.shape, y.shape)) + 1)


_COUNTERS: dict[Any, Callable[[Any, Tensor, Tensor], int]] = {
    (nn.Conv1D, nn.Conv2D, nn.Conv3D, nn.Conv1DTranspose, nn.Conv2DTranspose, nn.Conv3DTranspose): _convolution,
    (nn.AdaptiveAvgPool1D, nn.AdaptiveAvgPool2D, nn.AdaptiveAvgPool3D): _adaptive_pool,
    (nn.AvgPool1D, nn.AvgPool2D, nn.AvgPool3D, nn.LeakyReLU): lambda layer, x, y: y.size,
    (nn.BatchNorm, nn.BatchNorm2D): lambda layer, x, y: 2 * y.size,
    nn.Linear: lambda layer, x, y: layer.weight.shape[0] * y.size,
    (nn.ReLU, nn.ReLU6, nn.Dropout): lambda layer, x, y: 0,
}


def _custom_count(hook: Callable[..., Any], layer: Any, inputs: Any, output: Any) -> int:
    vars(layer)["total_ops"] = 0
    try:
        hook(layer, inputs, output)
        return int(layer.total_ops)
    finally:
        vars(layer).pop("total_ops", None)
        layer._buffers.pop("total_ops", None)


def flops(
    net: nn.Layer,
    input_size: Sequence[int],
    custom_ops: dict[type, Callable[..., Any]] | None = None,
    print_detail: bool = False,
) -> int:
    """Prints and returns the count for one input. A hook of `custom_ops` adds to `layer.total_ops` for its class."""
    if not isinstance(net, nn.Layer):
        raise TypeError(f"flops: net must be a Layer, not {type(net).__name__}")
    hooks = custom_ops or {}
    rows: list[list[Any]] = []
    uncounted: dict[str, None] = {}

    def add_row(layer: nn.Layer, inputs: Any, output: Any) -> None:
        counter = next((counter for kinds, counter in _COUNTERS.items() if isinstance(layer, kinds)), None)
        x, y = (next(iter(flatten(nest)), None) for nest in (inputs, output))
        count = 0
        if type(layer) in hooks:
            count = _custom_count(hooks[type(layer)], layer, inputs, output)
        elif counter is not None and isinstance(x, Tensor):
            count = counter(layer, x, y)
        else:
            uncounted[type(layer).__name__] = None
        rows.append([layer.full_name(), shapes_of(x), shapes_of(y), sum(p.size for p in layer.parameters()), count])

    layers = [layer for layer in net.sublayers(include_self=True) if type(layer) in hooks or not layer.sublayers()]
    watch_run(net, [sampan.zeros(list(input_size))], layers, add_row)
    if uncounted:
        print(f"Counted as zero, unless custom_ops says otherwise: {', '.join(uncounted)}")
    if print_detail:
        print(format_table(["Layer Name", "Input Shape", "Output Shape", "Params", "Flops"], rows, text_columns=3))
    total = sum(row[-1] for row in rows)
    print(f"Total Flops: {total}     Total Params: {sum(p.size for p in net.parameters())}")
    return total
