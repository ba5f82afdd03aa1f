"""Layers as functions, which make their parameters as they are called."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import sampan
from sampan._C import Tensor
from sampan.utils import unique_name

__all__ = ["fc"]


def fc(
    x: Tensor | Sequence[Tensor],
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: Any = None,
    bias_attr: Any = None,
    activation: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A linear map of the axes from `num_flatten_dims` on. Several inputs have a weight each, and are summed."""
    inputs: list[Any] = list(x) if isinstance(x, list | tuple) else [x]
    attrs = weight_attr if isinstance(weight_attr, list | tuple) else [weight_attr] * len(inputs)
    if not inputs or not all(isinstance(item, Tensor) for item in inputs):
        raise TypeError("fc: x must be a variable or a list of them")
    if len(attrs) != len(inputs):
        raise ValueError(f"fc: there are {len(inputs)} inputs, and {len(attrs)} items in weight_attr")
    if activation is not None and not hasattr(sampan.nn.functional, activation):
        raise ValueError(f"fc: activation is {activation!r}, which is no function of nn.functional")
    owner, create = name or unique_name.generate("fc"), sampan.nn.parameter.create_owned_parameter
    products = []
    for item, attr in zip(inputs, attrs):
        kept = item.ndim - 1 if num_flatten_dims == -1 else num_flatten_dims
        if not 0 < kept < item.ndim or not all(isinstance(n, int) for n in item.shape[kept:]):
            raise ValueError(
                f"fc: x is {list(item.shape)}; num_flatten_dims ({num_flatten_dims}) must leave axes of known size"
            )
        weight = create(owner, [math.prod(item.shape[kept:]), size], item.dtype, attr, False, None)
        products.append(item.flatten(kept) @ weight)
    y = sum(products[1:], products[0])
    if (bias := create(owner, [size], y.dtype, bias_attr, True, None)) is not None:
        y = y + bias
    return y if activation is None else getattr(sampan.nn.functional, activation)(y)
