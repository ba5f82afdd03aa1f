import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sampan as paddle
from sampan import nn
from sampan.nn import initializer


def draw(rule, shape, dtype="float32"):
    paddle.seed(0)
    return paddle.create_parameter(shape, dtype, default_initializer=rule).numpy()


def centered(limit):
    return stats.uniform(-limit, 2 * limit)


@pytest.mark.parametrize(
    ("rule", "shape", "distribution"),
    [
        (None, [100, 200], centered((6 / 300) ** 0.5)),
        (initializer.Uniform(1, 3), [20000], stats.uniform(1, 2)),
        (initializer.Normal(1, 3), [20000], stats.norm(1, 3)),
        (initializer.TruncatedNormal(1, 2), [20000], stats.truncnorm(-1.5, 0.5, 1, 2)),
        (initializer.XavierNormal(gain=2), [50, 100, 2, 2], stats.norm(0, 2 * (2 / 600) ** 0.5)),
        (initializer.XavierUniform(fan_in=1, fan_out=5), [20000], centered(1)),
        (initializer.KaimingUniform(), [100, 200], centered((6 / 100) ** 0.5)),
        (initializer.KaimingNormal(), [50, 100, 2, 2], stats.norm(0, (2 / 400) ** 0.5)),
        (initializer.KaimingNormal(None, 1, "leaky_relu", "fan_out"), [100, 200], stats.norm(0, 200**-0.5)),
    ],
)
def test_distributions(rule, shape, distribution):
    assert stats.kstest(draw(rule, shape).ravel(), distribution.cdf).statistic < 0.015


def test_convolutions_scale_by_all_input_channels():
    paddle.seed(0)
    assert nn.Conv2D(64, 128, 3, groups=4).weight.numpy().std() == pytest.approx((2 / 576) ** 0.5, rel=0.03)


@pytest.mark.parametrize("shape", [[3, 5], [5, 3], [4, 2, 3]])
def test_orthogonal(shape):
    matrix = draw(initializer.Orthogonal(2), shape).reshape(shape[0], -1)
    assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-5)


def test_dirac_passes_channels_through():
    x = paddle.randn([1, 4, 5])
    assert_allclose(nn.Conv1D(4, 4, 3, padding=1, groups=2, weight_attr=initializer.Dirac(2))(x), x, atol=1e-6)


def test_bilinear_is_a_tent():
    ramp = [0.25, 0.75, 0.75, 0.25]
    assert_array_equal(draw(initializer.Bilinear(), [2, 1, 4, 4])[1, 0], np.outer(ramp, ramp))


def test_assign_is_exact():
    assert draw(initializer.Assign([2**53 + 1]), [1], "int64").tolist() == [2**53 + 1]
    assert draw(initializer.Assign([0.1]), [1], "float64").tolist() == [0.1]


def test_calling_an_initializer_writes_in_place():
    weight = nn.Linear(2, 2).weight
    view = weight.detach()
    initializer.Constant(3)(weight)
    assert view.numpy().tolist() == [[3, 3], [3, 3]]
    assert not weight.stop_gradient


def test_global_initializers_rank_between_attributes_and_defaults():
    initializer.set_global_initializer(initializer.Constant(5), initializer.Constant(6))
    try:
        norm = nn.LayerNorm(1, bias_attr=initializer.Constant(7))
    finally:
        initializer.set_global_initializer(None)
    assert (norm.weight.item(), norm.bias.item(), nn.LayerNorm(1).weight.item()) == (5, 7, 1)
