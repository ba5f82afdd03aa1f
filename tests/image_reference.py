"""Pooling, channel norms and resampling in plain NumPy, with channels on axis 1."""

import itertools
import math

import numpy as np
from scipy import ndimage


def per_axis(value, x):
    return list(value) if isinstance(value, (list, tuple)) else [value] * (x.ndim - 2)


def reduce_windows(x, windows, reduce):
    y = np.empty((*x.shape[:2], *map(len, windows)))
    for at in itertools.product(*map(range, y.shape[2:])):
        box = [axis[i] for axis, i in zip(windows, at)]
        y[(..., *at)] = reduce(x[(..., *box)], axis=tuple(range(2, x.ndim)))
    return y


def pool(x, reduce, kernel_size, stride, padding=0, ceil_mode=False):
    rounded = math.ceil if ceil_mode else math.floor
    windows = [
        [slice(max(i * s - p, 0), i * s - p + k) for i in range(rounded((size + 2 * p - k) / s) + 1)]
        for size, k, s, p in zip(x.shape[2:], per_axis(kernel_size, x), per_axis(stride, x), per_axis(padding, x))
    ]
    return reduce_windows(x, windows, reduce)


def adaptive_pool(x, reduce, output_size):
    windows = [
        [slice(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
        for size, count in zip(x.shape[2:], per_axis(output_size, x))
    ]
    return reduce_windows(x, windows, reduce)


def along_channels(values, x):
    return values.reshape(-1, *[1] * (x.ndim - 2))


def batch_norm(x, weight, bias, mean=None, variance=None):
    if mean is None:
        mean, variance = (statistic(x, axis=(0, *range(2, x.ndim))) for statistic in (np.mean, np.var))
    scale = weight / np.sqrt(variance + 1e-5)
    return (x - along_channels(mean, x)) * along_channels(scale, x) + along_channels(bias, x)


def group_norm(x, weight, bias, groups):
    rows = x.reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
    unit = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 1e-5)
    return unit.reshape(x.shape) * along_channels(weight, x) + along_channels(bias, x)


def local_response_norm(x, size, alpha):
    return x / (1 + alpha * ndimage.correlate1d(x * x, np.ones(size) / size, 1, mode="constant")) ** 0.75


def cubic(distance, a):
    d = abs(distance)
    return (a + 2) * d**3 - (a + 3) * d**2 + 1 if d <= 1 else a * (d**3 - 5 * d**2 + 8 * d - 4) if d < 2 else 0


def resize_matrix(size, count, step, mode, centred, antialias):
    matrix = np.zeros((count, size))
    width = max(step, 1) if antialias else 1
    for i in range(count):
        if mode == "nearest":
            matrix[i, min(int(np.float32(i) * np.float32(step)), size - 1)] = 1
            continue
        centre = (i + 0.5) * step - 0.5 if centred or antialias else i * step
        for j in range(size) if antialias else range(-3, size + 3):
            d = (j - centre) / width
            weight = cubic(d, -0.5 if antialias else -0.75) if mode == "bicubic" else max(1 - abs(d), 0)
            matrix[i, min(max(j, 0), size - 1)] += weight
    return matrix / matrix.sum(1, keepdims=True)


def interpolate(x, mode, size=None, scale_factor=None, align_corners=False, align_mode=0, antialias=False):
    centred = not align_corners and (align_mode == 0 or mode == "bicubic")
    for axis, (wanted, scale) in enumerate(zip(per_axis(size, x), per_axis(scale_factor, x)), 2):
        length = x.shape[axis]
        count = wanted or int(length * scale)
        step = (length - 1) / (count - 1) if align_corners else 1 / scale if scale else length / count
        matrix = resize_matrix(length, count, step, mode, centred, antialias)
        x = np.stack(
            [x.compress(weights != 0, axis).swapaxes(axis, -1) @ weights[weights != 0] for weights in matrix], -1
        )
        x = x.swapaxes(axis, -1)
    return x


def grid_sample(x, grid, padding_mode, align_corners=True, mode="bilinear"):
    sizes = np.array(x.shape[2:])
    unit = (grid[..., ::-1] + 1) / 2
    pixels = unit * (sizes - 1) if align_corners else unit * sizes - 0.5
    outside = {"zeros": "grid-constant", "border": "nearest", "reflection": "mirror" if align_corners else "reflect"}
    options = {"order": int(mode == "bilinear"), "mode": outside[padding_mode]}
    return np.array(
        [
            [ndimage.map_coordinates(plane, np.moveaxis(points, -1, 0), **options) for plane in image]
            for image, points in zip(x, pixels)
        ]
    )
