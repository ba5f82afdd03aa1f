"""Each rewrite gives the eager results, and leaves the steps that it should."""

import itertools
import math

import numpy as np
import pytest
from compiled import Compiled, weights
from random_networks import RandomNetwork

import sampan as paddle
import sampan.nn.functional as F

IMAGE = [None, 8, None, None]
TOKENS = [None, None, 12]


def conv(x, channels=8, kernel=1, seed=0, **options):
    weight = weights(channels, x.shape[1] // options.get("groups", 1), kernel, kernel, seed=seed)
    return F.conv2d(x, weight, weights(channels), **{"padding": kernel // 2, **options})


def batch_norm(x, channels=8, **options):
    statistics = [weights(channels, seed=1), weights(channels, low=0.5)]
    return F.batch_norm(x, *statistics, weights(channels, seed=2), weights(channels, seed=3), **options)


def linear(x, width=12, seed=0):
    return F.linear(x, weights(x.shape[-1], width, seed=seed), weights(width))


def gate(x):
    return F.hardsigmoid(conv(F.adaptive_avg_pool2d(x, 1), x.shape[1]))


def layer_norm(x):
    deviation = x - x.mean(-1, keepdim=True)
    return deviation / paddle.sqrt((deviation**2).mean(-1, keepdim=True) + 1e-5) * weights(12) + weights(12, seed=1)


def layer_norm_centred_twice(x):
    mean = x.mean(-1, keepdim=True)
    return (x - mean) * paddle.rsqrt(((x - mean) * (x - mean)).mean(-1, keepdim=True) + 1e-6)


def attention(x, masked=False):
    query, key, value = linear(x, 36).reshape([0, 0, 3, 4, 3]).transpose([2, 0, 3, 1, 4]).unbind()
    scores = (query * 0.5) @ key.transpose([0, 1, 3, 2])
    if masked:
        scores = scores / 3 + x[:, :, 0].unsqueeze([1, 2])
    return (F.softmax(scores) @ value).transpose([0, 2, 1, 3]).reshape([0, 0, 12])


def pyramid(x):
    low = conv(x, stride=2)
    return x + x * gate(x) + F.interpolate(low * gate(low), scale_factor=2)


def conv_over_time(x):
    return F.relu(batch_norm(F.conv1d(x.transpose([0, 2, 1]), weights(8, 12, 3), padding=1), data_format="NCL"))


def channels_last(x):
    y = F.conv2d(x.transpose([0, 2, 3, 1]), weights(8, 8, 3, 3), padding=1, data_format="NHWC")
    return F.relu6(batch_norm(y, data_format="NHWC"))


def read_twice(x):
    y = conv(x)
    return F.relu(y), y


ON_IMAGES = {
    "batch norm and activation": (lambda x: F.hardswish(batch_norm(conv(x, kernel=3))) * 0.5 + 1, ["conv 3x3"]),
    "constants on the left": (lambda x: 2 - weights(8, 1, 1) * conv(x) / 3, ["conv 1x1"]),
    "residual before the activation": (lambda x: F.relu(batch_norm(conv(x, kernel=3)) + x), ["conv 3x3"]),
    "residual after the activation": (lambda x: x + F.silu(conv(x, kernel=5, groups=8)), ["depthwise 5x5"]),
    "activation after such a residual": (lambda x: F.relu(x + F.tanh(conv(x))), ["conv 1x1", "relu"]),
    "residual whose size is another expression": (
        lambda x: F.avg_pool2d(x, 2, ceil_mode=True) + conv(x, kernel=3, stride=2),
        ["avg_pool", "conv 3x3"],
    ),
    "scale after a residual": (lambda x: F.relu((conv(x) + x) * -2), ["conv 1x1", "relu"]),
    "scale along another axis": (lambda x: conv(x[:, :, :2]) * weights(2, 1), ["conv 1x1", "multiply"]),
    "infinite scale": (lambda x: conv(x) * math.inf, ["conv 1x1", "multiply"]),
    "grouped transposed": (
        lambda x: F.sigmoid(batch_norm(F.conv2d_transpose(x, weights(8, 3, 2, 2), stride=2, groups=2), 6)),
        ["transposed 2x2"],
    ),
    "padding": (lambda x: conv(F.pad(x, [0, 1, 0, 1]), kernel=3, stride=2, padding=0), ["conv 3x3"]),
    "silu": (lambda x: (y := conv(x)) * F.sigmoid(y), ["conv 1x1"]),
    "hardswish": (lambda x: (y := batch_norm(conv(x))) * F.relu6(y + 3) / 6, ["conv 1x1"]),
    "nearly hardswish": (lambda x: x * F.relu6(x + 2.9) / 6, ["elementwise"]),
    "channels last": (channels_last, ["conv 3x3"]),
    "average of a wider layer": (lambda x: F.adaptive_avg_pool2d(conv(x, 32), 1), ["avg_pool", "conv 1x1"]),
    "average of an activation": (lambda x: F.adaptive_avg_pool2d(F.relu(conv(x, 32)), 1), ["conv 1x1", "avg_pool"]),
    "read twice": (read_twice, ["conv 1x1", "relu"]),
    "computed weights": (lambda x: F.conv2d(x, paddle.tanh(weights(8, 8, 1, 1)) * 2), ["conv 1x1"]),
    "concatenation": (
        lambda x: paddle.concat([F.interpolate(conv(x, stride=2), scale_factor=2), x], 1),
        ["conv 1x1", "merge_images"],
    ),
}
ON_TOKENS = {
    "gelu": (lambda x: 0.5 * (y := linear(x)) * (1 + paddle.erf(y / math.sqrt(2))), ["fused_linear"]),
    "gelu by tanh": (
        lambda x: 0.5 * x * (1 + paddle.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
        ["gelu_tanh"],
    ),
    "transposed weight": (lambda x: x + paddle.matmul(x, weights(12, 12), transpose_y=True), ["fused_linear"]),
    "bias after a reshape": (
        lambda x: F.relu((x.flatten(0, 1) @ weights(12, 4)).reshape([x.shape[0], -1, 4]) + weights(4)),
        ["fused_linear"],
    ),
    "layer norm": (layer_norm, ["layer_norm"]),
    "layer norm centred twice": (layer_norm_centred_twice, ["layer_norm"]),
    "rms norm": (lambda x: weights(12) * (x * paddle.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)), ["rms_norm"]),
    "attention of one head": (lambda x: F.softmax(paddle.matmul(x, x, transpose_y=True) / 4) @ x, ["attention"]),
    "convolution over time": (conv_over_time, ["conv 1x3"]),
    "elementwise diamond": (lambda x: (y := paddle.exp(x)) / (1 + paddle.abs(y)), ["elementwise"]),
}


@pytest.mark.parametrize("name", ON_IMAGES)
def test_a_pattern_on_images(name, tmp_path):
    function, steps = ON_IMAGES[name]
    model = Compiled(function, [IMAGE], tmp_path)
    for shape in [2, 8, 6, 10], [1, 8, 34, 18]:
        assert model.check(shape) == steps


@pytest.mark.parametrize("name", ON_TOKENS)
def test_a_pattern_on_tokens(name, tmp_path):
    function, steps = ON_TOKENS[name]
    model = Compiled(function, [TOKENS], tmp_path)
    for shape in [2, 7, 12], [1, 40, 12]:
        assert model.check(shape) == steps


@pytest.mark.parametrize("masked", [False, True])
def test_attention_is_recognised(masked, tmp_path):
    steps = Compiled(lambda x: attention(x, masked), [TOKENS], tmp_path).check([2, 9, 12])
    assert "attention" in steps and not {"softmax", "matmul", "scale"} & set(steps)


def test_the_operands_of_attention_may_broadcast(tmp_path):
    model = Compiled(
        lambda query, key, value, mask: F.softmax(paddle.matmul(query, key, transpose_y=True) + mask) @ value,
        [TOKENS, TOKENS, TOKENS, [None] * 3],
        tmp_path,
    )
    for batches in itertools.product([1, 2], repeat=4):
        for queries, keys in (3, 4), (1, 4), (3, 1):
            sizes = (queries, 12), (keys, 12), (4, 12), (3, 4)
            assert model.check(*[(batch, *rest) for batch, rest in zip(batches, sizes)]) == ["attention"]
    with pytest.raises(ValueError, match="broadcast"):
        model.predictor.run([paddle.ones([batch, 12, 12]) for batch in (2, 2, 2, 4)])


def test_a_mask_may_have_a_larger_batch_than_self_attention(tmp_path):
    model = Compiled(lambda x, mask: F.softmax(x @ x.transpose([0, 2, 1]) + mask) @ x, [TOKENS, [None] * 3], tmp_path)
    assert model.check([1, 3, 12], [2, 3, 3]) == ["attention"]


def test_joined_reshapes_fail_where_the_first_would(tmp_path):
    model = Compiled(lambda x: (y := x.reshape([-1, 4]).reshape([-1])) / y.shape[0], [[None, None]], tmp_path)
    model.check([2, 4])
    with pytest.raises(ValueError, match="reshape"):
        model.predictor.run([paddle.ones([3, 5])])


def test_a_pyramid_joins_in_one_step_and_may_broadcast(tmp_path):
    model = Compiled(pyramid, [IMAGE], tmp_path)
    assert model.check([2, 8, 6, 10]).count("merge_images") == 1
    model.check([1, 8, 1, 4])
    with pytest.raises(ValueError, match="add"):
        model.predictor.run([paddle.ones([1, 8, 3, 4])])


def test_a_sum_of_inputs_may_broadcast(tmp_path):
    Compiled(lambda x, y: conv(x) + y, [IMAGE, IMAGE], tmp_path).check([1, 8, 4, 1], [3, 8, 4, 5])


def test_arithmetic_on_exact_floats_is_not_regrouped(tmp_path):
    model = Compiled(lambda x: paddle.floor(x * 49 / 49), [[None]], tmp_path)
    whole = np.arange(1000, dtype="float32")
    np.testing.assert_array_equal(
        model.predictor.run([paddle.to_tensor(whole)])[0].numpy(), model.function(paddle.to_tensor(whole)).numpy()
    )


def test_outputs_share_no_memory(tmp_path):
    weight = weights(3)
    model = Compiled(lambda x: (x, weight * 1, (y := x + 1), y, y.reshape([-1])), [[None, 3]], tmp_path)
    x = paddle.zeros([2, 3])
    for position, output in enumerate(outputs := model.predictor.run([x])):
        output.fill_(position + 10)
    assert [float(output.max()) for output in outputs] == [10, 11, 12, 13, 14] and not x.any()
    model.check([2, 3])


def test_a_convolution_of_constants_that_is_too_large_to_fold_runs(tmp_path):
    image = weights(1, 1, 400, 400)
    Compiled(lambda x: conv(image) + x, [[1, 8, 400, 400]], tmp_path).check([1, 8, 400, 400])


def test_an_empty_batch_runs(tmp_path):
    Compiled(lambda x: F.relu(conv(conv(x, kernel=3, groups=8))), [IMAGE], tmp_path).check([0, 8, 4, 4])


def test_only_the_predictors_layers_take_subnormals_as_zero(tmp_path):
    weight, x = paddle.full([8, 8], 1e-40), paddle.ones([4, 8])
    model = Compiled(lambda x: x @ weight, [[None, 8]], tmp_path)
    assert not model.predictor.run([x])[0].numpy().any()
    assert (x @ weight).numpy().all()


def test_random_networks_give_the_eager_results(request, tmp_path):
    for seed in range(300 if request.config.getoption("--full") else 40):
        network, rng = RandomNetwork(seed), np.random.default_rng(seed)
        model = Compiled(network, [[None, network.channels, None, None]], tmp_path)
        for batch, largest in (2, 11), (1, 39), (3, 3):
            shape = [batch, network.channels, *rng.integers(1, largest + 1, 2).tolist()]
            try:
                model.check(shape)
            except Exception as error:
                raise AssertionError(f"network {seed} on {shape}") from error
