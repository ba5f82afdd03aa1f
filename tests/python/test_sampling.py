"""The samplers follow their laws. Seeds are fixed, so the thresholds are not a matter of luck."""

import numpy as np
import pytest
from scipy import special, stats

import sampan as paddle

COUNT = 40_000


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(11)


def filled(value, dtype="float64"):
    return paddle.full([COUNT], value, dtype)


def assert_counts_follow(samples, law):
    edges = np.unique(law.ppf(np.linspace(0.002, 0.998, 40)))
    observed = np.bincount(np.searchsorted(edges, samples.numpy()), minlength=len(edges) + 1)
    expected = np.diff([0, *law.cdf(edges), 1]) * COUNT
    possible = expected > 0
    assert not observed[~possible].any()
    assert stats.chisquare(observed[possible], expected[possible]).pvalue > 1e-3


@pytest.mark.parametrize("rate", [0.05, 3, 9.9, 10, 47.5, 1e4, 1e10])
def test_poisson(rate):
    assert_counts_follow(paddle.poisson(filled(rate)), stats.poisson(rate))


@pytest.mark.parametrize("count, chance", [(1, 0.3), (12, 0.9), (21, 0.5), (300, 0.2), (10**9, 2e-9), (10**11, 0.7)])
def test_binomial(count, chance):
    samples = paddle.binomial(paddle.to_tensor(count), filled(chance))
    assert samples.dtype == paddle.int64
    assert_counts_follow(samples, stats.binom(count, chance))


@pytest.mark.parametrize("shape", [0.02, 0.7, 1, 6.5, 1e6])
def test_gamma_and_its_gradient(shape):
    shapes = filled(shape).requires_grad_()
    samples = paddle.standard_gamma(shapes)
    assert stats.kstest(samples.numpy(), stats.gamma(shape).cdf).pvalue > 1e-3
    quantiles, step = special.gammainc(shape, samples.numpy()[:50]), min(shape, shape**0.5) * 1e-6
    slopes = (special.gammaincinv(shape + step, quantiles) - special.gammaincinv(shape - step, quantiles)) / (2 * step)
    np.testing.assert_allclose(paddle.grad(samples.sum(), shapes)[0].numpy()[:50], slopes, rtol=1e-4)


def test_gamma_draws_have_second_derivatives():
    def slopes(shape):
        paddle.seed(5)
        shapes = paddle.full([COUNT], shape, "float32").requires_grad_()
        (first,) = paddle.grad(paddle.standard_gamma(shapes).square().sum(), shapes, create_graph=True)
        return float(first.mean()), float(paddle.grad(first.sum(), shapes)[0].mean())

    # The mean square is a (a + 1).
    assert slopes(2.5) == pytest.approx((6, 2), rel=0.02)


def test_degenerate_parameters():
    rates = paddle.to_tensor([0, np.inf, -1, np.nan])
    np.testing.assert_array_equal(paddle.poisson(rates).numpy(), [0, np.inf, np.nan, np.nan])
    np.testing.assert_array_equal(paddle.standard_gamma(rates).numpy(), [0, np.inf, np.nan, np.nan])
    assert paddle.binomial(paddle.to_tensor([0, 7, 7]), paddle.to_tensor([0.5, 0, 1])).tolist() == [0, 0, 7]
    tiny = filled(1e-4, "float32").requires_grad_()
    samples = paddle.standard_gamma(tiny)
    assert samples.min() > 0 and paddle.grad(samples.sum(), tiny)[0].isfinite().all()
    assert paddle.poisson(paddle.zeros([0, 3], "float16")).dtype == paddle.float16


def test_fills():
    assert stats.kstest(filled(0).cauchy_(1, 2).numpy(), stats.cauchy(1, 2).cdf).pvalue > 1e-3
    assert stats.kstest(filled(0).log_normal_(0, 0.5).numpy(), stats.lognorm(0.5).cdf).pvalue > 1e-3
    assert_counts_follow(filled(0).geometric_(0.3), stats.geom(0.3))
    assert_counts_follow(filled(0, "int32").random_(3, 9), stats.randint(3, 9))
    assert_counts_follow(filled(0, "uint8").random_(), stats.randint(0, 256))


@pytest.mark.parametrize(
    "options, shares",
    [({}, [0, 0.5, 0, 0.3]), ({"mode": "non-truncated"}, [0, 0.5, 0, 0.1]), ({"threshold": [0.4]}, [0, 1, 0, 0])],
)
def test_top_p_sampling(options, shares):
    x = paddle.to_tensor([0.05, 0.5, 0.15, 0.3]).expand([COUNT, 4])
    options = {name: paddle.to_tensor(value) if name == "threshold" else value for name, value in options.items()}
    chances, ids = x.top_p_sampling(filled(0.6), **options)
    assert chances.equal_all(x.take_along_axis(ids, 1))
    assert ids.flatten().bincount(minlength=4).numpy() / COUNT == pytest.approx(
        np.divide(shares, sum(shares)), abs=0.01
    )


def test_the_generator_is_one_object_that_restarts():
    generator = paddle.Generator()
    assert generator is paddle.manual_seed(3)
    chosen = generator.seed()
    first = paddle.poisson(filled(30))
    generator.manual_seed(chosen)
    assert paddle.poisson(filled(30)).equal_all(first)


def test_an_exported_sampler_draws_anew(tmp_path):
    def draws(x):
        return paddle.poisson(x), paddle.standard_gamma(x), paddle.binomial(x * 2, x / 60)

    paddle.jit.save(draws, tmp_path / "m", [paddle.static.InputSpec([None], "float64")])
    loaded = paddle.jit.load(tmp_path / "m")
    for first, second in zip(loaded(filled(30)), loaded(filled(30))):
        assert float(first.mean()) == pytest.approx(30, abs=0.2) and not first.equal_all(second)
