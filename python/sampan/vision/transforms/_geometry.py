"""Maps from the points of a result to those of its source, as 3 x 3 matrices. A pixel's centre is at +0.5."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Pair = Sequence[float]
Points = Sequence[Pair]


def shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


class Affine(NamedTuple):
    """A shear, a clockwise rotation and a scaling about a centre, and then a translation. Angles are in degrees."""

    angle: float
    translate: Pair = (0, 0)
    scale: float = 1
    shear: Pair = (0, 0)
    center: Pair | None = None

    def inverse(self, width: int, height: int) -> np.ndarray:
        x, y = (width / 2, height / 2) if self.center is None else self.center
        turn, slant_x, slant_y = map(math.radians, (self.angle, *self.shear))
        cos, sin = math.cos(turn), math.sin(turn)
        unturn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, self.scale]]) / self.scale
        unslant_x, unslant_y = np.eye(3), np.eye(3)
        unslant_x[0, 1], unslant_y[1, 0] = math.tan(slant_x), math.tan(slant_y)
        return shift(x, y) @ unslant_x @ unslant_y @ unturn @ shift(-x - self.translate[0], -y - self.translate[1])


def projection(sources: Points, targets: Points) -> np.ndarray:
    """The map that takes each of four targets to its source."""
    source, target = np.asarray(sources, float), np.asarray(targets, float)
    equations = np.zeros((4, 2, 8))
    equations[:, 0, :3] = equations[:, 1, 3:6] = np.column_stack([target, np.ones(4)])
    equations[:, :, 6:] = -source[:, :, None] * target[:, None, :]
    return np.append(np.linalg.lstsq(equations.reshape(8, 8), source.ravel(), rcond=None)[0], 1).reshape(3, 3)


def extent(points: np.ndarray) -> tuple[int, int]:
    """The width and height in whole pixels that hold the points, which are columns."""
    points = points[:2].round(9)
    width, height = np.ceil(points.max(1)) - np.floor(points.min(1))
    return int(width), int(height)


def corners(width: int, height: int) -> np.ndarray:
    return np.array([[0, width, width, 0], [0, 0, height, height], [1, 1, 1, 1]], float)
