"""Dividing a weight by its largest singular value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sampan import _C
from sampan._C import Tensor
from sampan.nn import functional as F
from sampan.nn.initializer import Normal
from sampan.nn.layer.layers import Layer

__all__ = ["SpectralNorm"]


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    """A row for each position on the axis `dim`."""
    return weight.moveaxis(dim, 0).unsqueeze(-1).flatten(1)


def power_iteration(matrix: Tensor, u: Tensor, v: Tensor, steps: int, eps: float) -> tuple[Tensor, Tensor]:
    """Better estimates of the first singular vectors, as new tensors without a gradient."""
    matrix, u, v = _C.stop_gradient(matrix), _C.stop_gradient(u).clone(), _C.stop_gradient(v).clone()
    for _ in range(steps):
        v = F.normalize(u @ matrix, axis=0, epsilon=eps)
        u = F.normalize(matrix @ v, axis=0, epsilon=eps)
    return u, v


class SpectralNorm(Layer):
    """Divides the weight that it is given by an estimate of its spectral norm, which starts afresh at each call."""

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        if not -len(weight_shape) <= dim < len(weight_shape) or min(weight_shape) < 1:
            raise ValueError(f"SpectralNorm: weight_shape is {weight_shape}; it needs positive sizes and an axis {dim}")
        self._weight_shape, self._dim, self._power_iters, self._eps = list(weight_shape), dim, power_iters, eps
        self.weight_u, self.weight_v = (
            self.create_parameter([size], dtype=dtype, default_initializer=Normal())
            for size in (weight_shape[dim], math.prod(weight_shape) // weight_shape[dim])
        )
        self.weight_u.stop_gradient = self.weight_v.stop_gradient = True

    def forward(self, x: Tensor) -> Tensor:
        matrix = as_matrix(x, self._dim)
        u, v = power_iteration(matrix, self.weight_u, self.weight_v, self._power_iters, self._eps)
        return x / (u @ (matrix @ v))
