"""Initializers that give a weight a structure: an interpolating filter, an identity, orthogonal rows."""

from __future__ import annotations

import math

import numpy as np

import sampan
from sampan._C import Tensor
from sampan.nn.initializer.initializer import Initializer
from sampan.tensor import random

__all__ = ["Bilinear", "Dirac", "Orthogonal"]


class Bilinear(Initializer):
    """Makes each filter of a transposed convolution interpolate bilinearly."""

    def _value_for(self, param: Tensor) -> Tensor:
        shape = list(param.shape)
        if len(shape) != 4 or shape[2] != shape[3]:
            raise ValueError(f"Bilinear: the weight is {shape}; expected four axes, the last two of one size")
        factor = (shape[3] + 1) // 2
        center = (2 * factor - 1 - factor % 2) / (2 * factor)
        ramp = 1 - (sampan.arange(shape[3], dtype="float64") / factor - center).abs()
        return (ramp.unsqueeze(1) * ramp).expand(shape)


class Dirac(Initializer):
    """Makes a convolution pass its input channels through, in each of `groups` groups."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        if groups < 1:
            raise ValueError(f"Dirac: groups is {groups}; it must be positive")
        self._groups = groups

    def _value_for(self, param: Tensor) -> Tensor:
        shape = list(param.shape)
        if len(shape) not in (3, 4, 5) or shape[0] % self._groups:
            raise ValueError(f"Dirac: the weight is {shape}; expected 3 to 5 axes, the first a multiple of groups")
        value = sampan.zeros(shape)
        identity = sampan.eye(shape[0] // self._groups, shape[1]).tile([self._groups, 1])
        value[(..., *(size // 2 for size in shape[2:]))] = identity
        return value


class Orthogonal(Initializer):
    """Draws a matrix with orthogonal rows or columns of length `gain`. Axes after the first count as one."""

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        self._gain = gain

    def _value_for(self, param: Tensor) -> Tensor:
        shape = list(param.shape)
        if len(shape) < 2:
            raise ValueError(f"Orthogonal: the weight is {shape}; expected at least two axes")
        rows, columns = shape[0], math.prod(shape[1:])
        q, r = np.linalg.qr(random.randn([max(rows, columns), min(rows, columns)], "float64").numpy())
        q *= self._gain * np.sign(r.diagonal())
        return sampan.to_tensor((q.T if rows < columns else q).reshape(shape))
