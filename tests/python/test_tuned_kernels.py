"""Sorts, gathers, scans and copies against NumPy, at sizes that reach each of their methods and several threads."""

import itertools

import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from op_table.rows.convolution import Reference

T = paddle.to_tensor
equal = np.testing.assert_array_equal


@pytest.fixture(autouse=True)
def three_threads():
    before = paddle._C.thread_count()
    paddle._C.set_thread_count(3)
    yield
    paddle._C.set_thread_count(before)


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def awkward_keys(rng, shape):
    """Values whose order hangs on ties, on special values, or on the last bits of a wide range."""
    special = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, 3e38, 1.0], shape)
    yield rng.standard_normal(shape).astype("float32")
    yield special.astype("float32")
    yield np.where(rng.random(shape) < 0.1, special, 1 + rng.integers(0, 99, shape) * 2.0**-52)
    yield rng.integers(-3, 3, shape) * 2**61 + rng.integers(0, 2**12, shape)
    yield rng.integers(-3, 3, shape).astype("int8")
    yield np.arange(np.prod(shape), dtype="int32").reshape(shape)
    yield np.zeros(shape, "float32")


@pytest.mark.parametrize("shape", [(9, 1), (9, 7), (5, 48), (5, 49), (40, 700), (1, 9001), (2, 130, 33)])
def test_sorts_are_stable(rng, shape):
    for x in awkward_keys(rng, shape):
        rising = np.argsort(x, 1, kind="stable")
        falling = shape[1] - 1 - np.flip(np.argsort(np.flip(x, 1), 1, kind="stable"), 1)
        equal(T(x).argsort(1), rising)
        equal(T(x).argsort(1, descending=True), falling)
        equal(T(x).argmax(1), x.argmax(1))
        equal(T(x).argmin(1), x.argmin(1))
        for k in {1, min(5, shape[1]), shape[1] // 9, shape[1] // 2}:
            equal(T(x).topk(k, 1)[1], falling[:, :k])
            equal(T(x).topk(k, 1, largest=False)[1], rising[:, :k])


def test_randperm_gives_each_order_equally_often():
    paddle.seed(0)
    _, counts = np.unique([paddle.randperm(3).tolist() for _ in range(1800)], axis=0, return_counts=True)
    assert len(counts) == 6 and abs(counts - 300).max() < 60


@pytest.mark.parametrize("shape", [(3000,), (700, 3), (70, 300), (5, 33, 17), (6, 5, 40, 9), (300, 2, 200)])
def test_gathers_and_scatters(rng, shape):
    x = rng.integers(0, 99, shape).astype("float32")
    for axis, count, flipped in itertools.product(range(len(shape)), (2, 150), (False, True)):
        source = T(x.T.copy()).T if flipped else T(x)
        index = rng.integers(-shape[axis], shape[axis], count)
        key = (*[slice(None)] * axis, index)
        equal(paddle.index_select(source, T(index), axis), x[key])
        values = rng.integers(0, 99, x[key].shape).astype("float32")
        added = x.copy()
        np.add.at(added, key, values)
        equal(paddle.index_add(source, T(index), axis, T(values)), added)

        for sizes in values.shape, (*values.shape[:-1], 1), (1, *values.shape[1:]):
            if sizes[axis] != count:
                continue
            along = rng.integers(-shape[axis], shape[axis], sizes)
            equal(paddle.take_along_axis(source, T(along), axis), np.take_along_axis(x, along, axis))
            assigned = x.copy()
            np.put_along_axis(assigned, along, values, axis)
            equal(paddle.put_along_axis(source, T(along), T(values), axis), assigned)


def test_a_late_bad_index_changes_nothing():
    x, index = paddle.zeros([10, 2]), paddle.concat([paddle.zeros([5000], "int64"), T([10])])
    with pytest.raises(IndexError, match="index 10 is out of range"):
        x[index] = 1.0
    assert not x.any()


def test_a_tensor_may_index_its_own_write():
    order = np.arange(3000)[::-1].copy()
    x = T(order)
    x[x] = T(order * 0 + 7)
    assert (x == 7).all()


@pytest.mark.parametrize("shape", [(63,), (64,), (200_001,), (70_001, 2), (3, 301, 1, 97)])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_nonzero(rng, shape, share):
    mask = rng.random(shape) < share
    equal(paddle.nonzero(T(mask)), np.argwhere(mask))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64", "complex128"])
def test_transposed_copies(rng, dtype):
    for shape in [(2, 1, 99), (3, 1, 99), (4, 7, 99), (15, 2, 17), (16, 3, 64), (131, 2, 200), (70, 65, 33)]:
        x = rng.integers(0, 255, shape).astype(dtype)
        for order in itertools.permutations(range(3)):
            equal(T(x).transpose(order).contiguous(), x.transpose(order))
            equal(T(x)[::-1, :, 1:].transpose(order).contiguous(), x[::-1, :, 1:].transpose(order))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(("rows", "widths"), [(9000, (1, 2, 0, 3, 5, 9, 17, 40)), (1, (300_000, 7)), (2, (5, 200_000))])
def test_concat_and_split(rng, dtype, rows, widths):
    parts = [rng.integers(0, 255, (rows, width)).astype(dtype) for width in widths]
    whole = paddle.concat([T(part) for part in parts], 1)
    equal(whole, np.concatenate(parts, 1))
    for got, part in zip(whole.split(list(widths), 1), parts):
        equal(got, part)


@pytest.mark.parametrize("shape", [(1, 70_001, 1), (11, 4000, 1), (2, 70, 21), (3, 35, 1100)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_cumsum_and_its_gradient(rng, shape, dtype):
    x = rng.integers(-9, 9, shape).astype(dtype)
    leaf = T(x, stop_gradient=False)
    y = leaf.cumsum(1)
    equal(y.detach(), x.cumsum(1))
    equal(paddle.grad(y, leaf, T(x))[0], x[:, ::-1].cumsum(1)[:, ::-1])


@pytest.mark.parametrize("groups", [1, 2, 6])
def test_float64_convolution_in_many_bands(rng, groups):
    x, weight = rng.standard_normal((3, 6, 60, 41)), rng.standard_normal((12, 6 // groups, 3, 2))
    reference = Reference((2, 1), ((1, 1), (2, 2)), (1, 2), groups)
    leaves = [T(x, stop_gradient=False), T(weight, stop_gradient=False)]
    y = F.conv2d(*leaves, stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=groups)
    seed = rng.standard_normal(y.shape)
    wanted = reference.input_grad(seed, weight, sizes=(60, 41)), reference.weight_grad(x, seed, (3, 2))
    for got, want in zip([y.detach(), *paddle.grad(y, leaves, T(seed))], [reference.forward(x, weight), *wanted]):
        np.testing.assert_allclose(got, want, atol=1e-10)


def assert_float32_follows_float64(call, arrays):
    """The first dtype has fused kernels, and the second runs the op's body."""

    def run(dtype):
        leaves = [T(array, dtype, stop_gradient=False) for array in arrays]
        y = call(*leaves)
        return [y.detach(), *paddle.grad(y, leaves, paddle.arange(y.size).reshape(y.shape).astype(dtype).cos())]

    for got, want in zip(run("float32"), run("float64")):
        np.testing.assert_allclose(got, want, atol=2e-4 * float(want.abs().max()))


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(
    ("mode", "shape", "size", "antialias"),
    [
        ("linear", (2, 3, 40), [1], False),
        ("bilinear", (2, 19, 9, 30), [31, 8], False),
        ("bicubic", (2, 19, 9, 30), [1, 70], False),
        ("bilinear", (2, 3, 50, 9), [7, 20], True),
        ("bicubic", (2, 3, 50, 9), [7, 1], True),
        ("trilinear", (2, 5, 6, 7, 8), [13, 3, 8], False),
    ],
)
def test_interpolation_kernels(rng, mode, shape, size, antialias, align_corners):
    def call(x):
        return F.interpolate(x, size, mode=mode, antialias=antialias, align_corners=align_corners)

    assert_float32_follows_float64(call, [rng.standard_normal(shape)])
    channels_last = rng.standard_normal((shape[0], *shape[2:], shape[1]))
    assert_float32_follows_float64(lambda x: call(x.moveaxis(-1, 1)), [channels_last])


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_grid_sample_kernels(rng, mode, padding, align_corners):
    arrays = [rng.standard_normal((3, 7, 5, 6)), rng.uniform(-3.5, 3.5, (3, 8, 9, 2))]
    assert_float32_follows_float64(lambda x, grid: F.grid_sample(x, grid, mode, padding, align_corners), arrays)


def test_parts_of_complex_numbers_are_views():
    pairs = T([[1.0, 2.0], [3.0, 4.0]], stop_gradient=False)
    z = paddle.as_complex(pairs * 1)
    z.imag().scale_(10)
    paddle.as_real(z)[0, 0] = 7.0
    assert z.tolist() == [7 + 20j, 3 + 40j]
    assert paddle.grad((z.real() + z.imag()).sum(), pairs)[0].tolist() == [[0, 10], [1, 10]]
    assert paddle.as_complex(paddle.arange(5.0)[1:].reshape([2, 2])).tolist() == [1 + 2j, 3 + 4j]
