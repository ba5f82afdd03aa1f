import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from op_table.rows.convolution import PLAIN, Reference

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    tolerance = 1e-5 if actual.dtype == np.float32 else 1e-12
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=1))


def check_against_reference(rng, reference, x_shape, weight_shape, dtype="float32", channels_last=False):
    """Check a convolution, both of its gradients, and its transpose."""
    rank = len(x_shape) - 2
    y_shape = (x_shape[0], weight_shape[0], *reference.output_sizes(x_shape[2:], weight_shape[2:]))
    shapes = x_shape, weight_shape, y_shape, y_shape[1], x_shape[1]
    x, weight, dy, y_bias, x_bias = (rng.standard_normal(shape) for shape in shapes)
    options = {
        "stride": reference.stride,
        "padding": [side for pair in reference.padding for side in pair],
        "dilation": reference.dilation,
        "groups": reference.groups,
        "data_format": FORMATS[rank][channels_last],
    }

    def tensor(array):
        return paddle.to_tensor(np.ascontiguousarray(array, dtype), stop_gradient=False)

    def laid_out(images):
        return np.moveaxis(images, 1, -1) if channels_last else images

    inputs = [tensor(laid_out(x)), tensor(weight)]
    y = getattr(F, f"conv{rank}d")(*inputs, tensor(y_bias), **options)
    dx, dweight = paddle.grad(y, inputs, tensor(laid_out(dy)))
    transpose = getattr(F, f"conv{rank}d_transpose")
    spread = transpose(tensor(laid_out(dy)), inputs[1], tensor(x_bias), output_size=x_shape[2:], **options)

    assert_close(y.numpy(), laid_out(reference.forward(x, weight, y_bias)))
    assert_close(dx.numpy(), laid_out(reference.input_grad(dy, weight, sizes=x_shape[2:])))
    assert_close(dweight.numpy(), reference.weight_grad(x, dy, weight_shape[2:]))
    assert_close(spread.numpy(), laid_out(reference.input_grad(dy, weight, x_bias, sizes=x_shape[2:])))


@pytest.mark.parametrize("seed", range(150))
def test_random_geometry(seed):
    rng = np.random.default_rng(seed)

    def draw(low, high, count=None):
        return rng.integers(low, high + 1, count).tolist()

    rank = [1, 2, 2, 2, 3][seed % 5]
    groups, inputs, outputs = [
        (1, draw(1, 20), draw(1, 20)),
        (1, draw(1, 3), draw(1, 70)),
        (draw(2, 3), draw(1, 9), draw(1, 9)),
        (draw(2, 20), 1, draw(1, 2)),
    ][draw(0, 3)]
    kernel, dilation = draw(1, 6 - rank, rank), draw(1, 3, rank)
    padding = [draw(0, 3, 2) for _ in range(rank)]
    sizes = [max((k - 1) * d + 1 - sum(p), 1) + draw(0, 24 // rank) for k, d, p in zip(kernel, dilation, padding)]
    check_against_reference(
        rng,
        Reference(draw(1, 4, rank), padding, dilation, groups),
        (draw(1, 3), groups * inputs, *sizes),
        (groups * outputs, inputs, *kernel),
        dtype="float64" if seed % 7 == 0 else "float32",
        channels_last=seed % 3 == 0,
    )


@pytest.mark.parametrize(
    ("x_shape", "weight_shape", "stride", "padding"),
    [
        pytest.param((5, 19, 42, 43), (21, 19, 3, 3), 1, (1, 1), id="winograd-many-tiles"),
        pytest.param((2, 150, 7, 8), (141, 150, 3, 3), 1, (1, 1), id="winograd-few-tiles"),
        pytest.param((3, 140, 37, 38), (270, 140, 3, 3), 1, (0, 3), id="winograd-many-blocks"),
        pytest.param((256, 16, 4, 4), (32, 16, 3, 3), 1, (1, 1), id="winograd-large-batch"),
        pytest.param((2, 3, 60, 61), (24, 3, 7, 7), 2, (3, 3), id="first-layer"),
        pytest.param((2, 90, 13, 14), (530, 90, 3, 3), 2, (1, 1), id="strided-many-blocks"),
        pytest.param((3, 350, 11, 10), (141, 350, 1, 1), 1, (0, 0), id="pointwise"),
        pytest.param((3, 40, 11, 10), (50, 40, 1, 1), 2, (0, 0), id="pointwise-strided"),
        pytest.param((1, 2, 40, 40), (3, 2, 20, 20), 20, (0, 0), id="patch-embedding"),
    ],
)
def test_blocked_kernels(x_shape, weight_shape, stride, padding):
    reference = Reference((stride, stride), (padding, padding), (1, 1))
    check_against_reference(np.random.default_rng(0), reference, x_shape, weight_shape)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_not_finite_reach_only_their_windows(value):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 32, 12, 12)).astype("float32")
    weight = rng.standard_normal((32, 32, 3, 3)).astype("float32")
    x[1, 5, 6, 6] = value
    y = F.conv2d(paddle.to_tensor(x), paddle.to_tensor(weight), padding=1)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(y.numpy(), PLAIN.forward(x, weight), atol=1e-3)


@pytest.mark.parametrize(
    ("options", "explicit"),
    [
        ({"padding": "valid"}, {}),
        ({"padding": "SAME", "stride": 2}, {"padding": [1, 1, 0, 1], "stride": 2}),
        ({"padding": "same", "dilation": 2}, {"padding": 1}),
        ({"padding": (1, 2)}, {"padding": [1, 1, 2, 2]}),
        ({"padding": [[0, 0], [0, 0], [0, 1], [2, 3]]}, {"padding": [0, 1, 2, 3]}),
    ],
)
@pytest.mark.parametrize("function", [F.conv2d, F.conv2d_transpose])
def test_padding_forms(function, options, explicit):
    x, weight = paddle.randn([1, 2, 7, 8]), paddle.randn([2, 2, 3, 3])
    np.testing.assert_array_equal(function(x, weight, **options).numpy(), function(x, weight, **explicit).numpy())


def test_output_padding_past_the_stride_has_gradients():
    x, weight = paddle.ones([1, 1, 3]), paddle.ones([1, 1, 2])
    x.stop_gradient = weight.stop_gradient = False
    y = F.conv1d_transpose(x, weight, dilation=2, output_padding=1)
    dx, dweight = paddle.grad(y.sum(), [x, weight])
    assert (y.tolist(), dx.tolist(), dweight.tolist()) == ([[[1, 1, 2, 1, 1, 0]]], [[[2, 2, 2]]], [[[3, 3]]])


@pytest.mark.parametrize("function", [F.conv2d, F.conv2d_transpose])
def test_empty_spatial_axis(function):
    x, weight = paddle.ones([1, 2, 0, 5]), paddle.ones([2, 2, 3, 3])
    x.stop_gradient = weight.stop_gradient = False
    y = function(x, weight, stride=2)
    dx, dweight = paddle.grad(y.sum(), [x, weight])
    assert (y.shape[2], dx.shape) == (0, x.shape)
    assert not dweight.numpy().any()


@pytest.mark.parametrize("shape", [[1], [1, 2, 1, 1]])
def test_bias_that_broadcasts(shape):
    y = F.conv2d(input=paddle.ones([1, 1, 1, 1]), weight=paddle.ones([2, 1, 1, 1]), bias=paddle.ones(shape))
    assert y.flatten().tolist() == [2, 2]


@pytest.mark.parametrize(
    ("function", "x_shape", "weight_shape", "options", "message"),
    [
        (F.conv2d, [2, 5, 5], [2, 2, 3], {}, "must have 4 axes"),
        (F.conv2d, [1, 2, 5, 5], [2, 2, 3], {}, "same rank"),
        (F.conv2d, [1, 3, 5, 5], [2, 2, 3, 3], {}, r"channels \(3\)"),
        (F.conv2d, [1, 4, 5, 5], [3, 2, 3, 3], {"groups": 2}, "multiple of groups"),
        (F.conv2d, [1, 2, 5, 5], [2, 2, 3, 3], {"groups": 0}, "groups is 0"),
        (F.conv2d, [1, 2, 2, 5], [2, 2, 3, 3], {}, "kernel spans 3"),
        (F.conv2d, [1, 2, 5, 5], [2, 2, 0, 3], {}, "must not be empty"),
        (F.conv2d, [1, 2, 5, 5], [2, 2, 3, 3], {"stride": 0}, "stride"),
        (F.conv2d, [1, 2, 5, 5], [2, 2, 3, 3], {"dilation": [1, 1, 1]}, "dilation"),
        (F.conv2d, [1, 2, 5, 5], [2, 2, 3, 3], {"padding": -1}, "padding"),
        (F.conv2d, [1, 2, 5, 5], [2, 2, 3, 3], {"padding": "full"}, "'SAME' or 'VALID'"),
        (F.conv2d, [1, 2, 5, 5], [2, 2, 3, 3], {"padding": [[1, 0]] * 4}, "cannot be padded"),
        (F.conv2d, [1, 2, 5, 5], [2, 2, 3, 3], {"padding": [[1, 0]] * 2}, "a pair for each axis"),
        (F.conv1d, [1, 2, 5], [2, 2, 3], {"data_format": "NCHW"}, "data_format"),
        (F.conv1d_transpose, [1, 3, 5], [2, 2, 3], {}, r"channels \(3\)"),
        (F.conv1d_transpose, [1, 2, 1], [2, 2, 3], {"padding": 2}, "a size of -1"),
        (F.conv1d_transpose, [1, 2, 5], [2, 2, 3], {"stride": 2, "output_padding": 2}, "output_padding"),
        (F.conv1d_transpose, [1, 2, 5], [2, 2, 3], {"stride": 2, "output_size": 13}, "from 11 to 12"),
        (F.conv1d_transpose, [1, 2, 5], [2, 2, 3], {"stride": 2, "output_size": 12, "output_padding": 1}, "exclude"),
    ],
)
def test_bad_arguments(function, x_shape, weight_shape, options, message):
    with pytest.raises(ValueError, match=f"{function.__name__}: .*{message}"):
        function(paddle.ones(x_shape), paddle.ones(weight_shape), **options)


def test_bad_bias_and_dtype():
    x, weight = paddle.ones([1, 2, 5]), paddle.ones([2, 2, 3])
    with pytest.raises(ValueError, match=r"conv1d: bias is \[3\]"):
        F.conv1d(x, weight, paddle.ones([3]))
    with pytest.raises(TypeError, match="conv1d: x is int32"):
        F.conv1d(x.astype("int32"), weight)
