import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import sampan as paddle
import sampan.nn.functional as F
from sampan.tensor.random import truncated_normal

COUNT = 50_001


@pytest.fixture(autouse=True)
def _seeded():
    paddle.seed(11)


def philox(counter, key):
    a, b, c, d = counter
    for step in range(10):
        left, right = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, c = right >> 32 ^ b ^ key[0] + step * 0x9E3779B9, left >> 32 ^ d ^ key[1] + step * 0xBB67AE85
        a, b, c, d = (word % 2**32 for word in (a, right, c, left))
    return a, b, c, d


def test_the_stream_is_philox():
    assert philox([0] * 4, [0, 0]) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    paddle.seed(5 << 32 | 7)
    for draw in range(2):
        blocks = np.array([philox([block, 0, draw, 0], [7, 5]) for block in range(32)])
        words = blocks.reshape(2, 16, 2, 2).transpose(0, 2, 1, 3).ravel()
        np.testing.assert_array_equal(paddle.rand([100]), (words[:100] >> 8) / 2**24)


def test_threads_and_instruction_sets_do_not_change_the_numbers():
    program = """
import sampan as paddle, zlib
paddle.seed(3)
x = paddle.rand([100_003])
for drawn in x, paddle.nn.functional.dropout(x), paddle.randperm(50_000), paddle.randn([100_003], "float64"):
    print(zlib.crc32(drawn.numpy()))
"""
    base = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    settings = [{"OMP_NUM_THREADS": "1", "SAMPAN_CPU_ISA": "baseline"}, {"OMP_NUM_THREADS": "3"}]
    first, second = (subprocess.check_output([sys.executable, "-c", program], env=base | each) for each in settings)
    assert first == second


def test_a_saved_state_repeats_the_numbers():
    paddle.rand([1])
    state = pickle.dumps(paddle.get_rng_state())
    first, second = paddle.randn([5]).tolist(), paddle.randn([5]).tolist()
    paddle.set_rng_state(pickle.loads(state))
    assert paddle.randn([5]).tolist() == first != second


def test_an_explicit_seed_leaves_the_generator_alone():
    state = paddle.get_rng_state()
    assert paddle.uniform([3], seed=4).tolist() == paddle.uniform([3], seed=4).tolist()
    assert paddle.get_rng_state() == state


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda x: x.uniform_(-3, 5), stats.uniform(-3, 8)),
        (lambda x: x.normal_(1, 2), stats.norm(1, 2)),
        (lambda x: paddle.normal(x + 1, 2.0), stats.norm(1, 2)),
        (lambda x: x.exponential_(4), stats.expon(scale=0.25)),
        (lambda x: truncated_normal(x.shape, 1, 2, -1, 4, x.dtype), stats.truncnorm(-1, 1.5, 1, 2)),
        (lambda x: truncated_normal(x.shape, 0, 1, 9, 10, x.dtype), stats.truncnorm(9, 10)),
        (lambda x: truncated_normal(x.shape, 0, 1, -np.inf, -3, x.dtype), stats.truncnorm(-np.inf, -3)),
    ],
)
def test_continuous_laws(draw, law, dtype):
    sample = draw(paddle.zeros([COUNT], dtype)).numpy()
    assert sample.dtype == dtype
    assert stats.kstest(sample, law.cdf).pvalue > 1e-3
    for lag in (1, 32):
        assert abs(np.corrcoef(sample[lag:] ** 2, sample[:-lag] ** 2)[0, 1]) < 0.02


@pytest.mark.parametrize(
    ("draw", "chances"),
    [
        (lambda: paddle.randint(-2, 1, [COUNT], "int32") + 2, [1 / 3] * 3),
        (lambda: paddle.bernoulli(paddle.full([COUNT], 0.2)), [0.8, 0.2]),
        (lambda: paddle.zeros([COUNT]).bernoulli_(0.7), [0.3, 0.7]),
        (lambda: paddle.randperm(COUNT)[:5000] * 4 // COUNT, [0.25] * 4),
        (lambda: paddle.multinomial(paddle.to_tensor([1.0, 0, 3, 0]), COUNT, True), [0.25, 0, 0.75, 0]),
        (lambda: paddle.to_tensor([1.0, 0, 1, 2]).tile([COUNT, 1]).multinomial(2)[:, 1], [1 / 3, 0, 1 / 3, 1 / 3]),
    ],
)
def test_discrete_laws(draw, chances):
    counts, chances = np.bincount(draw().numpy().astype("int64"), minlength=len(chances)), np.array(chances)
    assert not counts[chances == 0].any()
    assert stats.chisquare(counts[chances > 0], chances[chances > 0] * counts.sum()).pvalue > 1e-3


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_rounding_never_reaches_the_upper_bound(dtype):
    assert paddle.rand([COUNT], dtype).max() < 1
    assert paddle.uniform([COUNT], dtype, -1024.0, -1000.0).max() < -1000


def test_shapes_and_extremes():
    assert (paddle.randn(2, 3).shape, paddle.rand([]).shape, paddle.randn([0, 2]).shape) == ([2, 3], [], [0, 2])
    assert sorted(paddle.randperm(300).tolist()) == list(range(300))
    assert paddle.randint(2**62, 2**62 + 2, [99]).unique().tolist() == [2**62, 2**62 + 1]
    assert np.var(paddle.randn([COUNT], "complex64").numpy()) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(("mode", "kept", "inferred"), [("upscale_in_train", 4, 1), ("downscale_in_infer", 1, 0.25)])
def test_dropout_and_its_derivatives_share_one_mask(dtype, mode, kept, inferred):
    expected = (paddle.rand([3, 1001]).numpy() >= 0.75) * kept
    paddle.seed(11)
    x = paddle.ones([3, 1001], dtype, requires_grad=True)
    y = F.dropout(x, 0.75, mode=mode)
    (slope,) = paddle.grad(y * y, x, create_graph=True)
    (curvature,) = paddle.grad(slope, x)
    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(curvature, 2 * expected**2)
    np.testing.assert_array_equal(F.dropout(x, 0.75, training=False, mode=mode), inferred)


@pytest.mark.parametrize(
    ("drop", "shared"),
    [
        (lambda x: F.dropout(x, axis=-2), (0, 1, 3)),
        (F.dropout2d, (2, 3)),
        (lambda x: F.dropout2d(x, data_format="NHWC"), (1, 2)),
        (lambda x: F.dropout3d(x[..., None])[..., 0], (2, 3)),
    ],
)
def test_dropout_of_whole_slices(drop, shared):
    y = drop(paddle.ones([4, 9, 12, 7])).numpy()
    np.testing.assert_array_equal(y.min(shared), y.max(shared))
    assert set(y.flat) == {0, 2}


def test_dropping_everything_in_place():
    x = paddle.to_tensor([1.0, np.inf])
    assert F.dropout(x, 1.0, inplace=True) is x
    assert x.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: paddle.uniform([1], min=2, max=1), ValueError, "uniform: min"),
        (lambda: paddle.rand([-1]), ValueError, "uniform: .* negative"),
        (lambda: paddle.randn([1], "int32"), TypeError, "normal: the dtype"),
        (lambda: paddle.randn([2**50]), MemoryError, "normal"),
        (lambda: paddle.normal(0.0, -1.0, [1]), ValueError, "normal: the standard deviation"),
        (lambda: paddle.randint(3, 3), ValueError, "randint: low"),
        (lambda: paddle.randint(2**40, dtype="int32"), ValueError, "randint: .* does not fit int32"),
        (lambda: paddle.bernoulli(paddle.to_tensor([np.nan])), ValueError, "bernoulli: probabilities"),
        (lambda: paddle.multinomial(paddle.to_tensor([1.0, -1])), ValueError, "multinomial: .* not negative"),
        (lambda: paddle.multinomial(paddle.to_tensor([1.0, 0]), 2), ValueError, "multinomial: .* 2 positive"),
        (lambda: F.dropout(paddle.ones([1]), 1.5), ValueError, "dropout: p"),
        (lambda: F.dropout2d(paddle.ones([1])), ValueError, "dropout2d: x must have 4 axes"),
        (lambda: paddle.set_rng_state(["state"]), TypeError, "set_rng_state"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
