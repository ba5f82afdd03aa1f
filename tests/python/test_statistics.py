"""Reductions, order statistics and counts against NumPy, on random shapes and strides, with ties and NaN."""

import warnings

import numpy as np
import pytest
from scipy import special, stats

import sampan as paddle


def samples(seed, least=0, extremes=(np.nan, np.inf, -np.inf)):
    """Arrays, tensors of their values in a random layout, and an axis."""
    rng = np.random.default_rng(seed)
    for _ in range(60):
        shape = rng.choice([least, 1, 2, 3, 6, 23], rng.integers(1, 4), p=[0.07, 0.13, 0.2, 0.2, 0.2, 0.2])
        array = rng.integers(-4, 5, shape) / 2 if rng.random() < 0.5 else rng.normal(size=shape)
        if extremes and rng.random() < 0.5:
            array = np.where(rng.random(shape) < 0.1, rng.choice(extremes, shape), array)
        order = rng.permutation(array.ndim)
        steps = tuple(slice(None, None, int(step)) for step in rng.choice([1, -1, 2], array.ndim))
        x = paddle.zeros([size * abs(key.step) for size, key in zip(shape[order], steps)], "float64")[steps]
        x = x.transpose(np.argsort(order).tolist()).copy_(paddle.to_tensor(array))
        yield array, x, int(rng.integers(-array.ndim, array.ndim))


def assert_close(got, expected):
    assert got.shape == list(np.shape(expected))
    np.testing.assert_allclose(got.numpy(), expected, rtol=1e-12, atol=1e-13)


@pytest.fixture(autouse=True)
def quiet_numpy():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@pytest.mark.parametrize(
    "name", ["sum", "prod", "mean", "nansum", "nanmean", "all", "any", "count_nonzero", "max", "min", "nanmedian"]
)
def test_reductions_over_any_axes(name):
    for array, x, axis in samples(1, least=int(name in ("max", "min", "nanmedian"))):
        for axes, keep in ((None, False), (axis, True), (tuple({0, axis % array.ndim}), False)):
            assert_close(getattr(x, name)(axes, keepdim=keep), getattr(np, name)(array, axes, keepdims=keep))


def test_spreads_and_logarithmic_sums():
    for array, x, axis in samples(2, least=1):
        assert_close(x.var(axis, False), array.var(axis))
        assert_close(x.std(axis), array.std(axis, ddof=1))
        assert_close(x.logsumexp(axis), special.logsumexp(array, axis))


def test_scans():
    for array, x, axis in samples(3):
        assert_close(x.cumsum(axis), array.cumsum(axis))
        assert_close(x.logcumsumexp(axis), np.logaddexp.accumulate(array, axis))
        assert_close(x.diff(2, axis), np.diff(array, 2, axis))
        for (values, indices), extreme in ((x.cummax(axis), np.maximum), (x.cummin(axis), np.minimum)):
            assert_close(values, extreme.accumulate(array, axis))
            assert_close(values, np.take_along_axis(array, indices.numpy(), axis))


def test_ranks_are_those_of_a_stable_sort():
    for array, x, axis in samples(4, least=1):
        order = np.argsort(array, axis, kind="stable")
        for k in {1, (array.shape[axis] + 1) // 2, array.shape[axis]}:
            assert_close(x.kthvalue(k, axis)[1], order.take(k - 1, axis))
        assert_close(x.median(axis), np.median(array, axis))


@pytest.mark.parametrize("pattern", ["rising", "constant", "two values", "organ pipe"])
def test_selection_in_patterned_rows(pattern):
    steps = np.arange(5000)
    array = {"rising": steps, "constant": steps * 0, "two values": steps % 2, "organ pipe": abs(steps - 2500)}[pattern]
    found = [int(paddle.to_tensor(array).kthvalue(k)[1]) for k in (1, 1234, 5000)]
    assert found == np.argsort(array, kind="stable")[[0, 1233, 4999]].tolist()


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "nearest", "midpoint"])
def test_quantiles(method):
    for array, x, axis in samples(5, least=1, extremes=[np.nan]):
        for q in (0.3, [0, 0.25, 0.5, 1]):
            assert_close(x.quantile(q, axis, True, method), np.quantile(array, q, axis, method=method, keepdims=True))
            assert_close(x.nanquantile(q, axis, False, method), np.nanquantile(array, q, axis, method=method))


def test_modes_and_counts():
    for array, x, axis in samples(6, least=1, extremes=()):
        assert_close(x.mode(axis)[0], stats.mode(array, axis).mode)
        assert_close(x.histogram(8, -1, 1), np.histogram(array, 8, (-1, 1))[0])
        assert_close(x.isin(x[..., 0] + 1), np.isin(array, array[..., 0] + 1))


def test_extreme_middles():
    assert paddle.to_tensor([3e38, -3e38, 3e38, 3e38]).median().item() == np.float32(3e38)
    assert paddle.to_tensor([3e38, -3e38]).median().item() == 0
    assert paddle.to_tensor([1, 2, np.inf]).quantile([0.5, 0.75, 1]).tolist() == [2, np.inf, np.inf]
    assert paddle.to_tensor([2**62 + 1, 0, 2**62 + 3]).median(mode="min").item() == 2**62 + 1
    assert paddle.zeros([0, 2]).median(0).isnan().all()
    assert paddle.arange(6.0).quantile(paddle.to_tensor(0.2), interpolation="higher").item() == 1
    values, indices = paddle.to_tensor([[np.nan, np.nan], [4, np.nan]]).nanmedian(1, mode="min")
    assert (values.isnan().tolist(), indices.tolist()) == ([True, False], [-1, 0])
    assert [found.tolist() for found in paddle.median(paddle.to_tensor([[1, 2]]), dim=1)] == [[1], [0]]


def test_a_running_logarithmic_sum_has_gradients_beside_minus_infinity():
    x = paddle.to_tensor([-np.inf, 1000, 1000, -np.inf], "float64", stop_gradient=False)
    assert paddle.grad(x.logcumsumexp()[1:].sum(), x)[0].tolist() == pytest.approx([0, 2, 1, 0])


def test_distances_of_equal_rows_have_a_gradient():
    x = paddle.ones([30, 2]).requires_grad_()
    assert not paddle.grad(paddle.cdist(x, x).sum() + paddle.pdist(x).sum(), x)[0].any()


def test_distances_in_bands():
    x, y = np.random.default_rng(0).normal(size=(2, 150, 50))
    assert_close(paddle.cdist(paddle.to_tensor(x), paddle.to_tensor(y), 1), abs(x[:, None] - y).sum(-1))


def test_runs_of_slices_and_of_nothing():
    x = paddle.to_tensor([[1, 1, 2], [3, 3, 3]])
    assert [found.tolist() for found in x.unique_consecutive(True, True, 1)] == [[[1, 2], [3, 3]], [0, 0, 1], [2, 1]]
    assert [found.shape for found in x[:0].unique_consecutive(True, True)] == [[0]] * 3


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda x: x.kthvalue(4), ValueError, "kthvalue: .*1 to 3"),
        (lambda x: x.quantile(1.5), ValueError, "quantile: .*1.5"),
        (lambda x: x.median(2), ValueError, "median: .*axis 2"),
        (lambda x: x[:, :0].mode(), ValueError, "mode: .*empty"),
        (lambda x: (x / 0).histogram(), ValueError, "histogram: .*finite"),
        (lambda x: x.histogram(0), ValueError, "histogram: .*bins"),
        (lambda x: (-x[0]).long().bincount(), ValueError, "bincount: .*negative"),
        (lambda x: x[0].bincount(), TypeError, "bincount: .*float32"),
        (lambda x: paddle.arange(500).combinations(7), MemoryError, "combinations: "),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=f"^{message}"):
        call(paddle.ones([2, 3]))
