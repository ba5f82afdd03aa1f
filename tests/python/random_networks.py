"""Seeded random networks on images of unknown size, in which the compiler's rewrites meet and its arena is crowded."""

import math

import numpy as np

import sampan as paddle
import sampan.nn.functional as F

CHANNELS = [1, 2, 3, 4, 5, 8, 12, 16, 17, 24, 33, 48, 70]
ACTIVATIONS = [
    *[F.relu, F.relu6, F.hardswish, F.hardsigmoid, F.silu, F.sigmoid, F.gelu, F.tanh, F.leaky_relu, F.mish],
    lambda x: F.gelu(x, True),
    lambda x: x.clip(-0.5, 0.7),
    lambda x: paddle.maximum(x, paddle.full([1], -0.2, x.dtype)),
    lambda x: x * F.sigmoid(x),
    lambda x: (x * -2) * F.relu6(x + 3) / 6,
    lambda x: x * F.hardsigmoid(x),
    lambda x: 0.5 * x * (1 + paddle.erf(x / math.sqrt(2))),
    lambda x: paddle.where(x > 0, x, x * 0.1),
]


class RandomNetwork:
    """Each call draws the same layers, in the dtype of its input."""

    def __init__(self, seed):
        self.seed = seed
        self.channels = int(np.random.default_rng(seed).choice(CHANNELS[:7]))

    def __call__(self, x):
        self.rng, self.dtype = np.random.default_rng(self.seed), x.dtype
        # The values that have the height and width of the latest.
        self.images = [x]
        outputs = []
        for _ in range(self.one_of(3, 6, 12, 24)):
            y = self.pick()
            if self.rng.random() < 0.12:
                self.images = [self.one_of(self.strided, self.transposed, self.resized)(y)]
            else:
                self.images.append(self.one_of(*self.BLOCKS)(self, y))
            if self.rng.random() < 0.1:
                outputs.append(self.images[-1])
        return [*outputs, self.images[-1], self.pick()]

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def pair(self, *choices):
        first = self.one_of(*choices)
        return [first, self.one_of(first, first, self.one_of(*choices))]

    def pick(self):
        return self.images[-min(self.rng.geometric(0.7), len(self.images))]

    def weights(self, *shape, fan_in=1):
        values = self.rng.standard_normal(shape, "float32") / np.float32(math.sqrt(fan_in))
        return paddle.to_tensor(values).astype(self.dtype)

    def bias(self, channels):
        return self.one_of(None, self.weights(channels))

    def conv(self, x, channels=None, kernel=(1, 1), groups=None, **options):
        channels = channels or self.one_of(*CHANNELS)
        groups = groups or self.one_of(1, 1, 1, math.gcd(x.shape[1], channels))
        shape = [x.shape[1] // groups, *kernel]
        weight, bias = self.weights(channels, *shape, fan_in=math.prod(shape)), self.bias(channels)
        if self.rng.random() > 0.1:
            return F.conv2d(x, weight, bias, groups=groups, **options)
        y = F.conv2d(x.transpose([0, 2, 3, 1]), weight, bias, groups=groups, data_format="NHWC", **options)
        return y.transpose([0, 3, 1, 2])

    def linear(self, x, width):
        return F.linear(x, self.weights(x.shape[-1], width, fan_in=x.shape[-1]), self.bias(width))

    def like(self, x, other):
        return x if x.shape[1] == other.shape[1] else self.conv(x, other.shape[1])

    def finished(self, x):
        """With what usually follows a layer, in any order."""
        for _ in range(self.one_of(0, 1, 2, 3)):
            x = self.one_of(self.activation, self.activation, self.affine, self.batch_norm)(x)
        return x

    def activation(self, x):
        return self.one_of(*ACTIVATIONS)(x)

    def affine(self, x):
        constant = self.weights(*self.one_of([], [1], [x.shape[1]] + [1] * (x.ndim - 2)))
        return self.one_of(x + constant, constant - x, x * constant, x / (constant.abs() + 0.5), x * -0.5 + 1)

    def batch_norm(self, x):
        mean, variance, weight, bias = (self.weights(x.shape[1]) for _ in range(4))
        return F.batch_norm(x, mean, variance.abs() + 0.5, weight, bias, data_format="NCHW" if x.ndim == 4 else "NCL")

    def same_size(self, x, channels=None, groups=None):
        kernel, dilation = self.pair(1, 2, 3, 3, 3, 4, 5, 7), self.pair(1, 1, 1, 2, 3)
        reach = [(size - 1) * step for size, step in zip(kernel, dilation)]
        padding = [reach[0] // 2, reach[0] - reach[0] // 2, reach[1] - reach[1] // 2, reach[1] // 2]
        if self.rng.random() < 0.2:
            x, padding = F.pad(x, padding[2:] + padding[:2], value=self.one_of(0, 0, 1)), 0
        return self.finished(self.conv(x, channels, kernel, groups, padding=padding, dilation=dilation))

    def pointwise(self, x):
        return self.finished(self.conv(x))

    def depthwise(self, x):
        return self.same_size(x, x.shape[1] * self.one_of(1, 1, 1, 2), x.shape[1])

    def bottleneck(self, x):
        y = self.one_of(self.gated, self.activation, self.affine)(self.depthwise(self.pointwise(x)))
        return self.finished(self.finished(self.conv(y, x.shape[1])) + x)

    def residual(self, x):
        other = self.pick()
        return self.finished(other + self.same_size(x, other.shape[1]))

    def combined(self, x):
        other = self.like(self.pick(), x)
        pooled = other.mean(self.one_of([0], [1], [2], [3], [2, 3]), keepdim=True)
        return self.one_of(x + other, x - other, x * F.tanh(other), x + pooled, pooled + x)

    def gated(self, x):
        pooled = self.one_of(F.adaptive_avg_pool2d(x, 1), x.mean([2, 3], keepdim=True))
        y = x * F.hardsigmoid(self.conv(self.pointwise(pooled), self.one_of(1, x.shape[1], x.shape[1])))
        return self.one_of(y, y, x + y)

    def joined(self, x):
        return self.conv(paddle.concat([x, self.one_of(self.gated, self.affine)(self.pick())], 1))

    def pyramid(self, x):
        """Its height and width are multiples of two, by other expressions on each side."""
        low = self.conv(x, kernel=(3, 3), stride=2, padding=1)
        other = self.one_of(self.gated, self.activation)(F.avg_pool2d(x, 2, ceil_mode=True))
        up = F.interpolate(self.one_of(self.gated, self.finished)(low), scale_factor=2)
        if self.rng.random() < 0.5:
            y = paddle.concat([up, F.interpolate(other, scale_factor=2)], 1)
        else:
            weight = self.weights(other.shape[1], up.shape[1], 2, 2, fan_in=other.shape[1])
            y = self.finished(F.conv2d_transpose(other, weight, stride=2)) + up
        return y[:, :, : x.shape[2], : x.shape[3]]

    def moved(self, x):
        groups = math.gcd(x.shape[1], 6)
        blocks = x.reshape([x.shape[0], groups, x.shape[1] // groups, x.shape[2], x.shape[3]])
        shuffled = blocks.transpose([0, 2, 1, 3, 4]).reshape(x.shape)
        return self.one_of(shuffled, x[:, ::2], x.flip(3), x.roll(1, 1), x.clone(), x.detach())

    def overwritten(self, x):
        y = self.activation(x)
        y[:, :1] = self.pick()[:, -1:]
        return y

    def normalized(self, x):
        return self.one_of(
            lambda: F.softmax(x, self.one_of(0, 1, 2, 3)),
            lambda: F.group_norm(x, math.gcd(x.shape[1], 2), 0.1),
            lambda: F.instance_norm(x, eps=0.1),
            lambda: F.max_pool2d(x, 3, 1, 1),
            lambda: F.avg_pool2d(x, 3, 1, 1),
            lambda: x.astype("float64").tanh().astype(x.dtype),
        )()

    def layer_norm(self, x):
        deviation = self.one_of(x, x - x.mean(-1, keepdim=True))
        variance = (deviation * deviation).mean(-1, keepdim=True) + 0.1
        y = self.one_of(deviation / variance.sqrt(), variance.rsqrt() * deviation) * self.weights(x.shape[-1])
        return self.one_of(y, y + self.weights(x.shape[-1]))

    def attention(self, x):
        heads, width = self.one_of(1, 2, 3), self.one_of(1, 4, 9)

        def by_head(tokens, size):
            y = self.linear(tokens, heads * size)
            return y if heads == 1 else y.reshape([0, 0, heads, size]).transpose([0, 2, 1, 3])

        memory = x[:, :20]
        query, key, value = by_head(x, width), by_head(memory, width), by_head(memory, self.one_of(width, 5))
        scores = paddle.matmul(query * self.one_of(1, 0.5, -0.5), key, transpose_y=True) / width
        mask = memory[:, :, 0].unsqueeze(1 if heads == 1 else [1, 2])
        y = F.softmax(self.one_of(scores, scores + mask, mask[0] + scores, scores + 1)) @ value
        return y if heads == 1 else y.transpose([0, 2, 1, 3]).flatten(2)

    def over_time(self, x):
        weight = self.weights(self.one_of(*CHANNELS), x.shape[-1], 3, fan_in=3 * x.shape[-1])
        return self.finished(F.conv1d(x.transpose([0, 2, 1]), weight, padding=1)).transpose([0, 2, 1])

    def through_tokens(self, x):
        y = x.flatten(2).transpose([0, 2, 1])
        for _ in range(self.one_of(1, 2, 3)):
            y = self.one_of(
                self.layer_norm,
                self.attention,
                self.over_time,
                lambda y: self.activation(self.linear(y, self.one_of(*CHANNELS))),
                lambda y: y + self.linear(y, y.shape[-1]),
            )(y)
        return self.finished(y.transpose([0, 2, 1]).reshape([x.shape[0], y.shape[-1], x.shape[2], x.shape[3]]))

    def strided(self, x):
        kernel, groups = self.pair(1, 2, 3, 5), self.one_of(None, x.shape[1])
        padding = self.one_of("SAME", [size // 2 for size in kernel], kernel)
        return self.finished(self.conv(x, groups, kernel, groups, stride=self.pair(1, 2, 2, 3), padding=padding))

    def transposed(self, x):
        groups = self.one_of(1, 1, x.shape[1])
        kernel = self.pair(1, 2, 2, 3, 4)
        stride = self.one_of([min(size, 2) for size in kernel], self.pair(1, 2, 3))
        options = self.one_of(
            {},
            {"dilation": self.pair(1, 2)},
            {"padding": [(size - 1) // 2 for size in kernel], "output_padding": [step - 1 for step in stride]},
        )
        results = self.one_of(1, 2, 5, 16) if groups == 1 else self.one_of(1, 2)
        weight = self.weights(x.shape[1], results, *kernel, fan_in=x.shape[1] // groups)
        y = F.conv2d_transpose(x, weight, self.bias(results * groups), stride, groups=groups, **options)
        return self.finished(y)[:, :, :64, :64] if self.rng.random() < 0.5 else self.finished(y)

    def resized(self, x):
        return self.one_of(
            lambda: F.interpolate(x, scale_factor=self.pair(1, 1.5, 2), mode=self.one_of("nearest", "bilinear")),
            lambda: F.interpolate(x, self.pair(1, 6, 9), mode="bilinear", align_corners=True),
            lambda: F.adaptive_avg_pool2d(self.conv(x), self.pair(1, 1, 3)),
            lambda: F.max_pool2d(x, 3, 2, 1),
            lambda: x.transpose([0, 1, 3, 2]),
        )()

    BLOCKS = (
        *[same_size, same_size, pointwise, depthwise, bottleneck, bottleneck, residual, residual, combined, gated],
        *[joined, pyramid, moved, overwritten, normalized, through_tokens, through_tokens, finished],
    )
