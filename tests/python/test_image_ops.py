"""Pooling, batch norm, depthwise convolution and resampling over random geometries, and their edge cases."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import image_reference as reference
import sampan as paddle
import sampan.nn.functional as F

ROW = [[[[1.0, 2, 3, 4, 5]]]]


def tensor(values, channels_last=False):
    values = np.asarray(values, "float32")
    if channels_last:
        x = paddle.to_tensor(np.moveaxis(values, 1, -1).copy(), stop_gradient=False)
        return x.transpose([0, values.ndim - 1, *range(1, values.ndim - 1)])
    return paddle.to_tensor(values, stop_gradient=False)


def draw(rng, low, high, count):
    return rng.integers(low, high + 1, count).tolist()


@pytest.mark.parametrize("seed", range(40))
def test_depthwise_convolution_and_its_gradients(seed):
    rng = np.random.default_rng(seed)
    channels = int(rng.choice([2, 8, 19, 32, 45]))
    kernel = [int(rng.integers(1, 6)), int(rng.choice([1, 2, 3, 3, 5, 5, 7]))]
    stride, dilation = (draw(rng, 1, 3 if seed % 2 else 1, 2) for _ in range(2))
    padding = draw(rng, 0, 4, 2)
    sizes = [(k - 1) * d + int(rng.integers(1, 24)) for k, d in zip(kernel, dilation)]
    x, weight, bias = (
        rng.integers(-4, 5, shape) for shape in ((2, channels, *sizes), (channels, 1, *kernel), channels)
    )
    inputs = [tensor(x), tensor(weight), tensor(bias)]
    y = F.conv2d(*inputs, stride, padding, dilation, channels)
    dy = rng.integers(-4, 5, list(y.shape))
    dx, dweight = paddle.grad(y, inputs[:2], tensor(dy))

    padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)])
    expected, dpadded = np.zeros_like(dy) + bias[:, None, None], np.zeros_like(padded)
    for tap in itertools.product(*map(range, kernel)):
        at = (
            ...,
            *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in zip(tap, dilation, dy.shape[2:], stride)),
        )
        expected += padded[at] * weight[(..., *tap)][:, None]
        dpadded[at] += dy * weight[(..., *tap)][:, None]
        assert_array_equal(dweight.numpy()[(..., 0, *tap)], (padded[at] * dy).sum((0, 2, 3)))
    assert_array_equal(y.numpy(), expected)
    assert_array_equal(dx.numpy(), dpadded[(..., *(slice(p, p + n) for p, n in zip(padding, sizes)))])


@pytest.mark.parametrize("seed", range(30))
def test_pooling_over_random_windows(seed):
    rng = np.random.default_rng(seed)
    axes = seed % 3 + 1
    kernel = draw(rng, 1, 4, axes)
    padding = [int(rng.integers(0, k // 2 + 1)) for k in kernel]
    stride = [int(rng.integers(1, k - p + 1)) for k, p in zip(kernel, padding)]
    window = {"kernel_size": kernel, "stride": stride, "padding": padding, "ceil_mode": seed % 4 == 0}
    values = rng.standard_normal((2, int(rng.choice([1, 5, 16, 75])), *draw(rng, 4, 7, axes))).astype("float32")
    x = tensor(values, channels_last=seed % 2 == 0)

    y, mask = getattr(F, f"max_pool{axes}d")(x, return_mask=True, **window)
    assert_array_equal(y.numpy(), reference.pool(values, np.max, **window))
    planes, mask = values.reshape(*values.shape[:2], -1), mask.numpy().reshape(*values.shape[:2], -1)
    assert_array_equal(np.take_along_axis(planes, mask, 2).ravel(), y.numpy().ravel())
    mean = getattr(F, f"avg_pool{axes}d")(x, **window)
    assert_allclose(mean.numpy(), reference.pool(values, np.mean, **window), atol=1e-6)

    # Both are homogeneous of degree 1, so <dy, y> equals <dx, x>.
    for pooled in (y, mean):
        dy = rng.standard_normal(list(pooled.shape))
        dx = paddle.grad(pooled, x, tensor(dy))[0]
        assert_allclose((dx.numpy() * values.astype(float)).sum(), (dy * pooled.numpy()).sum(), atol=1e-3)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"kernel_size": [1, 4], "stride": 3, "padding": [0, 1], "exclusive": False}, [1.5, 3]),
        ({"kernel_size": [1, 4], "stride": 2, "ceil_mode": True, "exclusive": False}, [2.5, 4]),
        ({"kernel_size": [1, 3], "stride": 2, "padding": [0, 0, 0, 2], "exclusive": False}, [2, 4, 5]),
        ({"kernel_size": [1, 3], "stride": 2, "padding": [[0, 0], [0, 0], [0, 0], [2, 0]]}, [1, 2, 4]),
        ({"kernel_size": [1, 2], "padding": "same"}, [1.5, 3.5, 5]),
        ({"kernel_size": [1, 2], "padding": [0, 1], "ceil_mode": True}, [1, 2.5, 4.5, np.nan]),
        ({"kernel_size": [1, 2], "padding": [0, 1], "divisor_override": 1}, [2, 5, 9]),
        ({"kernel_size": [1, 6], "stride": 2}, [3]),
    ],
)
def test_average_pooling_counts_as_paddle_does(options, expected):
    assert_allclose(F.avg_pool2d(tensor(ROW), **options).numpy().ravel(), expected, rtol=1e-6)


@pytest.mark.parametrize("channels", [1, 16])
def test_max_pooling_with_nan_infinity_ties_and_an_empty_window(channels):
    x = tensor(np.tile([np.nan, 1, -np.inf, -np.inf, 2, 2], (1, channels, 1)))
    y, mask = F.max_pool1d(x, 2, padding=[0, 2], return_mask=True)
    assert_array_equal(y.numpy()[0, -1], [np.nan, -np.inf, 2, -np.inf])
    assert_array_equal(mask.numpy()[0, -1], [0, 2, 4, -1])
    assert_array_equal(paddle.grad(y, x)[0].numpy()[0, -1], [1, 0, 1, 0, 1, 0])


def test_adaptive_pooling_keeps_an_axis_given_as_none():
    assert_array_equal(F.adaptive_max_pool2d(tensor(ROW), [None, 3]).numpy(), [[[[2, 4, 5]]]])


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("shape", [(301, 3), (5, 19, 601), (4, 40, 23, 17), (2, 8, 3, 4, 5)])
def test_batch_norm_keeps_its_digits_far_from_zero(shape, channels_last):
    rng = np.random.default_rng(0)
    values = (rng.standard_normal(shape) + 1000).astype("float32")
    affine, dy = rng.standard_normal((2, shape[1])), tensor(rng.standard_normal(shape))
    results = []
    for dtype in ("float32", "float64"):
        inputs = [t.astype(dtype) for t in (tensor(values, channels_last), *map(tensor, affine))]
        mean, variance = paddle.zeros([shape[1]], dtype), paddle.zeros([shape[1]], dtype)
        y = F.batch_norm(inputs[0], mean, variance, *inputs[1:], training=True, momentum=0)
        results.append([t.numpy() for t in (variance, mean, y, *paddle.grad(y, inputs, dy.astype(dtype)))])
    assert_allclose(results[0][0], values.astype(float).var((0, *range(2, len(shape)))), rtol=1e-5)
    for single, double in zip(*results):
        assert_allclose(single, double, atol=1e-4 * abs(double).max())


@pytest.mark.parametrize(
    ("training", "use_global_stats", "updates"),
    [(True, None, True), (True, True, False), (False, False, True), (False, None, False)],
)
def test_running_statistics_follow_paddles_rule(training, use_global_stats, updates):
    mean, variance = paddle.zeros([2]), paddle.ones([2])
    F.batch_norm(tensor([[1, 2], [3, 6], [8, 1]]), mean, variance, training=training, use_global_stats=use_global_stats)
    assert_allclose(mean.numpy(), [0.4, 0.3] if updates else [0, 0], rtol=1e-6)
    assert_allclose(variance.numpy(), [1.766667, 1.366667] if updates else [1, 1], rtol=1e-6)
    assert mean.stop_gradient


@pytest.mark.parametrize("batch", [0, 1])
def test_a_batch_too_small_for_statistics_passes_through(batch):
    mean, variance, x = paddle.zeros([2]), paddle.ones([2]), tensor(np.full((batch, 2), 3))
    assert_array_equal(F.batch_norm(x, mean, variance, training=True).numpy(), x.numpy())
    assert variance.tolist() == [1, 1]


def test_batch_norm_output_may_be_changed_in_place():
    x = tensor([[1, 2], [3, 6], [8, 1]])
    in_place, plain = (relu(F.batch_norm(x, None, None, training=True)) for relu in (F.relu_, F.relu))
    assert_array_equal(paddle.grad(in_place, x)[0].numpy(), paddle.grad(plain, x)[0].numpy())


def test_group_norm_takes_both_positional_orders():
    x, weight, bias = tensor(ROW), tensor([2]), tensor([1])
    assert_array_equal(F.group_norm(x, 1, weight, bias, 0.5).numpy(), F.group_norm(x, 1, 0.5, weight, bias).numpy())


@pytest.mark.parametrize("seed", range(30))
def test_interpolation_over_random_sizes(seed):
    rng = np.random.default_rng(seed)
    mode, axes = [("nearest", 2), ("linear", 1), ("bilinear", 2), ("trilinear", 3), ("bicubic", 2)][seed % 5]
    x = rng.standard_normal((1, 2, *draw(rng, 5, 12, axes)))
    options = {"size": draw(rng, 2, 20, axes)} if seed % 2 else {"scale_factor": rng.uniform(0.4, 3, axes).tolist()}
    if mode != "nearest":
        options |= {"align_corners": seed % 3 == 0, "align_mode": seed % 4 // 2, "antialias": seed % 3 == 1}
    y = F.interpolate(tensor(x), mode=mode, **options)
    assert_allclose(y.numpy(), reference.interpolate(x, mode, **options), atol=2e-5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"size": [1, 1], "mode": "bilinear"}, [1]),
        ({"scale_factor": [1, 1.1], "mode": "bilinear"}, [1, 2, 3, 4, 5]),
        ({"scale_factor": [1, 1.7]}, [1, 1, 2, 2, 3, 3, 4, 5]),
        ({"scale_factor": [1, 1.7], "recompute_scale_factor": True}, [1, 1, 2, 2, 3, 4, 4, 5]),
        ({"size": [1.0, 3.5]}, [1, 2, 4]),
        ({"size": [1, 3], "mode": "area"}, [1.5, 3, 4.5]),
        ({"size": [1, 3], "mode": "BICUBIC"}, [1.2593, 3, 4.7407]),
    ],
)
def test_interpolation_uses_paddles_coordinates(options, expected):
    assert_allclose(F.interpolate(tensor(ROW), **options).numpy().ravel(), expected, atol=1e-4)


def test_interpolation_takes_sizes_and_scales_as_tensors():
    x, two = tensor(ROW), paddle.to_tensor(2)
    for options in (
        {"size": paddle.to_tensor([2, 10])},
        {"size": [two, 10]},
        {"scale_factor": two},
        {"scale_factor": [two, 2]},
    ):
        assert_array_equal(F.interpolate(x, **options).numpy(), np.kron(ROW, np.ones((2, 2))))


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("sizes", "align_corners"), [((4, 5), True), ((1, 3), False), ((3, 4, 2), False)])
def test_grid_sample(mode, padding_mode, sizes, align_corners):
    rng = np.random.default_rng(0)
    x, grid = rng.standard_normal((2, 3, *sizes)), rng.uniform(-2.5, 2.5, (2, *[4] * len(sizes), len(sizes)))
    y = F.grid_sample(tensor(x), tensor(grid), mode, padding_mode, align_corners)
    assert_allclose(y.numpy(), reference.grid_sample(x, grid, padding_mode, align_corners, mode), atol=1e-5)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_grid_sample_of_nan_and_far_points(mode):
    y = F.grid_sample(tensor(ROW), tensor([[[[np.nan, 0], [1e30, 0]]]]), mode)
    assert_array_equal(y.numpy().ravel(), [np.nan, 0])


SIZE_DEPENDENT = {
    "ceil_mode": lambda x: F.max_pool2d(x, 3, 2, ceil_mode=True),
    "same": lambda x: F.avg_pool2d(x, 3, 2, "SAME"),
    "whole_height": lambda x: F.avg_pool2d(x, [x.shape[2], 1]),
    "adaptive": lambda x: F.adaptive_avg_pool2d(x, [None, 2]),
    "batch_norm": lambda x: F.batch_norm(x, None, None, training=True),
    "group_norm": lambda x: F.group_norm(x, 2),
    "doubled": lambda x: F.interpolate(x, scale_factor=2),
    "odd_scale": lambda x: F.interpolate(x, scale_factor=[0.29, 1.1], mode="bilinear"),
    "transposed": lambda x: F.interpolate(x, [x.shape[3], x.shape[2]], mode="bicubic", antialias=True),
    "shape_tensor": lambda x: F.interpolate(x, paddle.shape(x)[2:] * 2, mode="bilinear", align_corners=True),
    "grid_sample": lambda x: F.grid_sample(x, x[:, :2].transpose([0, 3, 2, 1]), padding_mode="reflection"),
    "pixel_shuffle": lambda x: F.pixel_shuffle(x, 2),
}


@pytest.mark.parametrize("name", SIZE_DEPENDENT)
def test_one_capture_serves_every_size(name):
    function, rng = SIZE_DEPENDENT[name], np.random.default_rng(0)
    graph = paddle._C.capture(lambda x: [function(x)], [([-1, 4, -1, -1], paddle.float32)])
    for shape in ((1, 4, 7, 6), (3, 4, 100, 9)):
        x = tensor(rng.standard_normal(shape)).detach()
        assert_allclose(graph.run([x])[0].numpy(), function(x).numpy(), atol=1e-5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: F.max_pool2d(x, 2, stride=0), ValueError, r"max_pool: stride is \[0\]"),
        (lambda x: F.max_pool2d(x, 9, 1), ValueError, "max_pool: .* larger than its padded size"),
        (lambda x: F.max_pool2d(x, 2, padding=[1, 1, 1]), ValueError, "max_pool: padding is"),
        (lambda x: F.max_pool3d(x, 2), ValueError, "max_pool3d: .* must have 5 axes"),
        (lambda x: F.avg_pool2d(x.astype("int32"), 2), TypeError, "avg_pool: x is int32"),
        (lambda x: F.avg_pool2d(x, 2, data_format="NCL"), ValueError, "avg_pool2d: data_format"),
        (lambda x: F.adaptive_avg_pool2d(x, 1 << 28), MemoryError, "avg_pool"),
        (
            lambda x: F.batch_norm(x, paddle.ones([4]), paddle.ones([3])),
            ValueError,
            r"running_mean is \[4\].* 3 channels",
        ),
        (lambda x: F.batch_norm(x, None, None), ValueError, "batch_norm: running_mean and running_var are needed"),
        (lambda x: F.group_norm(x, 2), ValueError, "group_norm: x's 3 channels do not split into 2 groups"),
        (lambda x: F.instance_norm(x, use_input_stats=False), ValueError, "instance_norm: use_input_stats"),
        (lambda x: F.interpolate(x, [-4, 4]), ValueError, r"interpolate: .*\[-4, 4\]"),
        (lambda x: F.interpolate(x, scale_factor=float("nan")), ValueError, "interpolate: scale_factor is"),
        (lambda x: F.interpolate(x, [2, 2], mode="cubic"), ValueError, "interpolate: mode is 'cubic'"),
        (lambda x: F.grid_sample(x, x), ValueError, "grid_sample: .* a last size of 2"),
        (lambda x: F.pixel_shuffle(x, 2), ValueError, r"pixel_shuffle: .*channel count \(3\)"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(paddle.ones([1, 3, 4, 4]))
