"""`summary`: a network's layers, shapes and parameters."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import sampan
from sampan._C import Tensor
from sampan._table import format_table
from sampan.hapi.layer_calls import shapes_of, watch_run
from sampan.nn import Layer, LayerList, Sequential
from sampan.static.input import InputSpec
from sampan.utils.layers_utils import flatten

__all__ = ["summary"]


def _is_shape(size: Any) -> bool:
    return not any(isinstance(item, list | tuple | InputSpec) for item in size)


def _examples(size: Any, dtypes: Iterator[Any]) -> Any:
    """Zeros, which are valid indices too, for a shape or a nest of them."""
    spec_dtype = None
    if isinstance(size, InputSpec):
        size, spec_dtype = size.shape, size.dtype
    elif not isinstance(size, list | tuple):
        size = (size,)
    if not _is_shape(size):
        return [_examples(item, dtypes) for item in size]
    shape = [1 if length in (None, -1) else length for length in size]
    if any(length < 1 for length in shape):
        raise ValueError(f"summary: each size must be positive or None, but a shape is {size}")
    return sampan.zeros(shape, next(dtypes, None) or spec_dtype)


def _megabytes(nest: Any) -> float:
    return sum(x.size * x.element_size() for x in flatten(nest) if isinstance(x, Tensor)) / 2**20


def summary(net: Layer, input_size: Any = None, dtypes: Any = None, input: Any = None) -> dict[str, int]:
    """Prints a row for each call of a layer, and returns `total_params` and `trainable_params`.

    `input_size` is a shape or an `InputSpec`, or a list with one for each argument. `input` is one real argument.
    """
    if input is not None:
        arguments = [input]
    elif input_size is not None:
        kinds = iter(flatten(dtypes)) if isinstance(dtypes, list | tuple) else itertools.repeat(dtypes)
        examples = _examples(input_size, kinds)
        arguments = examples if isinstance(examples, list) else [examples]
    else:
        raise ValueError("summary: give input_size or input")

    rows: list[list[str]] = []
    activations = 0.0

    def add_row(layer: Layer, inputs: Any, output: Any) -> None:
        nonlocal activations
        activations += _megabytes(output)
        count = sum(p.size for p in layer.parameters(include_sublayers=False))
        rows.append(
            [f"{type(layer).__name__}-{len(rows) + 1}", str(shapes_of(inputs)), str(shapes_of(output)), f"{count:,}"]
        )

    layers = [layer for layer in net.sublayers() if not isinstance(layer, Sequential | LayerList)]
    watch_run(net, arguments, layers or [net], add_row)
    total = sum(p.size for p in net.parameters())
    trainable = sum(p.size for p in net.parameters() if not p.stop_gradient)
    sizes = {
        "Input size": _megabytes(arguments),
        "Forward/backward pass size": 2 * activations,
        "Params size": _megabytes(net.parameters()),
    }
    print(format_table(["Layer (type)", "Input Shape", "Output Shape", "Param #"], rows, text_columns=3))
    print(f"Total params: {total:,}\nTrainable params: {trainable:,}\nNon-trainable params: {total - trainable:,}")
    for name, size in (sizes | {"Estimated Total Size": sum(sizes.values())}).items():
        print(f"{name} (MB): {size:.2f}")
    return {"total_params": total, "trainable_params": trainable}
