from dataclasses import dataclass
from functools import partial

import numpy as np

import sampan.nn.functional as F
from op_table import Row, uniform


@dataclass(frozen=True)
class Reference:
    """A channels-first convolution and its two gradients, one tap at a time. `padding` has a pair for each axis."""

    stride: tuple
    padding: tuple
    dilation: tuple
    groups: int = 1

    def output_sizes(self, sizes, kernel):
        axes = zip(sizes, kernel, self.stride, self.padding, self.dilation)
        return tuple((n + sum(p) - (k - 1) * d - 1) // s + 1 for n, k, s, p, d in axes)

    def taps(self, kernel, sizes):
        """Yield the index of each tap in the weight, and that of what it reads in the padded input."""
        for tap in np.ndindex(*kernel):
            axes = zip(tap, self.dilation, sizes, self.stride)
            yield (..., *tap), (..., *(slice(t * d, t * d + n * s, s) for t, d, n, s in axes))

    def pad(self, x):
        return np.pad(x, [(0, 0), (0, 0), *self.padding])

    def by_group(self, images):
        batch, channels, *sizes = images.shape
        return images.reshape(batch, self.groups, channels // self.groups, int(np.prod(sizes)))

    def matrices(self, tap):
        return tap.reshape(self.groups, tap.shape[0] // self.groups, tap.shape[1])

    def forward(self, x, weight, bias=None):
        sizes = self.output_sizes(x.shape[2:], weight.shape[2:])
        padded = self.pad(x)
        y = sum(self.matrices(weight[t]) @ self.by_group(padded[at]) for t, at in self.taps(weight.shape[2:], sizes))
        return add_bias(y.reshape(len(x), len(weight), *sizes), bias)

    def input_grad(self, y, weight, bias=None, *, sizes):
        padded = self.pad(np.zeros((len(y), weight.shape[1] * self.groups, *sizes)))
        for tap, at in self.taps(weight.shape[2:], y.shape[2:]):
            padded[at] += (self.matrices(weight[tap]).swapaxes(1, 2) @ self.by_group(y)).reshape(padded[at].shape)
        inside = (..., *(slice(before, before + n) for n, (before, _) in zip(sizes, self.padding)))
        return add_bias(padded[inside], bias)

    def weight_grad(self, x, y, kernel):
        weight = np.zeros((y.shape[1], x.shape[1] // self.groups, *kernel))
        padded = self.pad(x)
        for tap, at in self.taps(kernel, y.shape[2:]):
            weight[tap] = (self.by_group(y) @ self.by_group(padded[at]).swapaxes(2, 3)).sum(0).reshape(weight.shape[:2])
        return weight


def add_bias(images, bias):
    return images if bias is None else images + bias.reshape(-1, *[1] * (images.ndim - 2))


def channels_last(reference):
    return lambda x, *others: np.moveaxis(reference(np.moveaxis(x, -1, 1), *others), 1, -1)


PLAIN = Reference((1, 1), ((1, 1), (1, 1)), (1, 1))
STRIDED = Reference((2, 1), ((0, 1), (2, 1)), (1, 2), groups=2)
STRIDED_OPTIONS = {"stride": (2, 1), "padding": [0, 1, 2, 1], "dilation": (1, 2), "groups": 2}
VOLUME = Reference((2, 1, 2), ((1, 1), (0, 0), (1, 1)), (1, 1, 1), groups=2)
VOLUME_OPTIONS = {"stride": (2, 1, 2), "padding": (1, 0, 1), "groups": 2}

ROWS = [
    Row(
        "conv1d",
        partial(F.conv1d, stride=2, padding=[1, 2]),
        Reference((2,), ((1, 2),), (1,)).forward,
        [uniform(2, 3, 9), uniform(4, 3, 3), uniform(4)],
        empty=[(0, 3, 9), (4, 3, 3), (4,)],
    ),
    Row(
        "conv2d",
        partial(F.conv2d, padding=1),
        PLAIN.forward,
        [uniform(2, 3, 5, 6), uniform(4, 3, 3, 3), uniform(4)],
        empty=[(2, 0, 5, 6), (4, 0, 3, 3), (4,)],
    ),
    Row(
        "conv2d/winograd",
        partial(F.conv2d, padding=1),
        PLAIN.forward,
        [uniform(2, 17, 8, 8), uniform(18, 17, 3, 3)],
    ),
    Row(
        "conv2d/pointwise",
        F.conv2d,
        Reference((1, 1), ((0, 0), (0, 0)), (1, 1)).forward,
        [uniform(2, 5, 3, 4), uniform(19, 5, 1, 1)],
    ),
    Row(
        "conv2d/grouped",
        partial(F.conv2d, **STRIDED_OPTIONS),
        STRIDED.forward,
        [uniform(2, 4, 6, 5), uniform(6, 2, 3, 2)],
    ),
    Row(
        "conv2d/depthwise",
        partial(F.conv2d, stride=2, padding="SAME", groups=5),
        Reference((2, 2), ((0, 1), (1, 1)), (1, 1), groups=5).forward,
        [uniform(2, 5, 6, 7), uniform(5, 1, 3, 3), uniform(5)],
    ),
    Row(
        "conv2d/channels_last",
        partial(F.conv2d, padding=[[0, 0], [1, 1], [1, 1], [0, 0]], data_format="NHWC"),
        channels_last(PLAIN.forward),
        [uniform(2, 5, 6, 3), uniform(4, 3, 3, 3), uniform(4)],
    ),
    Row(
        "conv3d",
        partial(F.conv3d, **VOLUME_OPTIONS),
        VOLUME.forward,
        [uniform(2, 4, 4, 3, 5), uniform(2, 2, 3, 2, 3), uniform(2)],
        empty=[(0, 4, 4, 3, 5), (2, 2, 3, 2, 3), (2,)],
    ),
    Row(
        "conv1d_transpose",
        partial(F.conv1d_transpose, stride=3, output_padding=2),
        partial(Reference((3,), ((0, 0),), (1,)).input_grad, sizes=(13,)),
        [uniform(2, 3, 4), uniform(3, 2, 2), uniform(2)],
    ),
    Row(
        "conv2d_transpose",
        partial(F.conv2d_transpose, output_size=[7, 4], **STRIDED_OPTIONS),
        partial(STRIDED.input_grad, sizes=(7, 4)),
        [uniform(2, 6, 3, 5), uniform(6, 2, 3, 2), uniform(4)],
        empty=[(2, 0, 3, 5), (0, 2, 3, 2), (4,)],
    ),
    Row(
        "conv3d_transpose",
        partial(F.conv3d_transpose, **VOLUME_OPTIONS),
        partial(VOLUME.input_grad, sizes=(3, 4, 5)),
        [uniform(2, 2, 2, 3, 3), uniform(2, 2, 3, 2, 3), uniform(4)],
    ),
]
