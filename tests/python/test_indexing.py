"""What the op table leaves out for indexing and sorting: large inputs, NaN, argument forms and errors."""

import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F

T = paddle.to_tensor


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int64", "uint8", "bool"])
@pytest.mark.parametrize("length", [7, 5000])
def test_orderings_with_ties_and_special_values(dtype, length):
    rng = np.random.default_rng(0)
    array = (rng.normal(size=(3, length, 2)) * 50).astype("int64").astype(dtype)
    if array.dtype.kind == "f":
        special = rng.random(array.shape) < 0.3
        array[special] = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], special.sum())
    ranks = np.unique(array, return_inverse=True)[1].reshape(array.shape)
    ascending, descending = np.argsort(ranks, 1, kind="stable"), np.argsort(-ranks, 1, kind="stable")
    x = T(array)
    np.testing.assert_array_equal(x.argsort(1), ascending)
    np.testing.assert_array_equal(x.argsort(1, descending=True), descending)
    np.testing.assert_array_equal(x.topk(5, 1).indices, descending[:, :5])
    np.testing.assert_array_equal(x.topk(5, 1, largest=False).indices, ascending[:, :5])
    np.testing.assert_array_equal(x.argmax(1), array.argmax(1))
    np.testing.assert_array_equal(x.argmin(1), array.argmin(1))


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (200, 1), (200, 7)])
def test_unique_rows(shape):
    array = np.random.default_rng(0).integers(-1, 1, shape)
    for ours, expected in zip(T(array).unique(True, True, True, 0), np.unique(array, True, True, True, 0)):
        np.testing.assert_array_equal(ours, expected)


def test_zero_dimensional_tensors():
    x = T(2.5)
    assert (x.sort().tolist(), x.argsort().tolist(), x.argmax().tolist(), x.argmin(0).tolist()) == (2.5, 0, 0, 0)
    assert [part.tolist() for part in x.topk(1)] == [2.5, 0]
    assert (x.cumsum().tolist(), x.cumprod(0).tolist(), x.unique().tolist()) == ([2.5], 2.5, [2.5])
    assert x.nonzero().shape == [1, 0]
    assert x.masked_select(T(True)).tolist() == [2.5]


def test_a_long_running_sum_keeps_its_precision():
    assert paddle.full([1_000_000], 0.1).cumsum()[-1].item() == pytest.approx(1e5, rel=1e-7)


def test_wide_scans_and_scatters():
    rng = np.random.default_rng(0)
    array, index = rng.integers(-9, 9, (3, 300, 290)), rng.integers(0, 300, 300)
    np.testing.assert_array_equal(T(array).cumsum(1), array.cumsum(1))
    np.testing.assert_array_equal(T(array).nonzero(), np.argwhere(array))
    expected = array.copy()
    np.add.at(expected, np.s_[:, index], array)
    np.testing.assert_array_equal(T(array).index_add(T(index), 1, T(array)), expected)
    np.testing.assert_array_equal(T(array[0]).index_add(T(index), 0, T(array[0])), expected[0])
    np.testing.assert_array_equal(T(array)[:, index], array[:, index])


@pytest.mark.parametrize("dtype", ["float32", "int8", "complex128"])
@pytest.mark.parametrize(("shape", "count"), [((70,), 64), ((3, 5, 90), 77), ((150, 300), 333)])
def test_many_picks_from_each_row(dtype, shape, count):
    rng = np.random.default_rng(0)
    x, values = (rng.integers(-5, 5, size).astype(dtype) for size in (shape, (*shape[:-1], count)))
    index = rng.integers(-shape[-1], shape[-1], values.shape)
    tx, ti, tv = map(paddle.to_tensor, (x, index, values))
    np.testing.assert_array_equal(paddle.take_along_axis(tx, ti, -1), np.take_along_axis(x, index, -1))
    put, added, columns, shared = x.copy(), x.copy(), x.copy(), index.ravel()[:count] % shape[-1]
    np.put_along_axis(put, index, values, -1)
    np.add.at(added, (*np.indices(index.shape)[:-1], index), values)
    np.add.at(columns, (..., shared), values)
    np.testing.assert_array_equal(paddle.put_along_axis(tx, ti, tv, -1), put)
    np.testing.assert_array_equal(paddle.put_along_axis(tx, ti, tv, -1, "add"), added)
    np.testing.assert_array_equal(paddle.index_add(tx, paddle.to_tensor(shared), -1, tv), columns)
    np.testing.assert_array_equal(paddle.index_select(tx, paddle.to_tensor(shared), -1), x[..., shared])
    for place, bad in ((3, shape[-1]), (-1, -shape[-1] - 1)):
        wrong = index.copy()
        wrong.flat[place] = bad
        with pytest.raises(IndexError, match=f"take_along_axis: index {bad} is out of range"):
            paddle.take_along_axis(tx, paddle.to_tensor(wrong), -1)
        with pytest.raises(IndexError, match=f"put_along_axis: index {bad} is out of range"):
            paddle.put_along_axis(tx, paddle.to_tensor(wrong), tv, -1)


@pytest.mark.parametrize("side", ["left", "right"])
def test_searches_in_rows_of_each_length(side):
    rng = np.random.default_rng(0)
    for length in range(1, 35):
        rows, sought = np.sort(rng.integers(0, 9, (3, length))) / 2, rng.integers(-1, 10, (3, 37)) / 2
        found = paddle.searchsorted(paddle.to_tensor(rows), paddle.to_tensor(sought), right=side == "right")
        np.testing.assert_array_equal(found, [np.searchsorted(*pair, side) for pair in zip(rows, sought)])


def test_half_precision_gradients_of_an_embedding_add_up_in_float32():
    weight = paddle.zeros([2, 1], "bfloat16", requires_grad=True)
    F.embedding(paddle.ones([1024], "int64"), weight).sum().backward()
    assert weight.grad.tolist() == [[0], [1024]]


def test_embedding_options():
    weight = T([[3.0, 4.0], [0.3, 0.4], [6.0, 8.0]], stop_gradient=False)
    rows = F.embedding(T([0, 1, 0]), weight, max_norm=1.0, scale_grad_by_freq=True)
    rows.sum().backward()
    np.testing.assert_allclose(rows, [[0.6, 0.8], [0.3, 0.4], [0.6, 0.8]], rtol=1e-6)
    np.testing.assert_allclose(weight, [[0.6, 0.8], [0.3, 0.4], [6, 8]], rtol=1e-6)
    assert weight.grad.tolist() == [[1, 1], [1, 1], [0, 0]]


def test_the_source_of_a_gather_may_change_before_backward():
    x = T([1.0, 2.0], stop_gradient=False)
    source = x * 2
    picked = source.gather(T([1, 1]))
    source[0] = 0
    picked.sum().backward()
    assert x.grad.tolist() == [0, 4]


def test_argument_forms():
    x, index = paddle.arange(6).reshape([2, 3]), T([1])
    assert x.index_select(1, index).tolist() == paddle.index_select(input=x, dim=1, index=index).tolist() == [[1], [4]]
    assert paddle.gather(x, T([[1]]), T([1])).tolist() == [[1], [4]]
    assert x.index_add(0, index, source=x[:1], alpha=2).tolist() == [[0, 1, 2], [3, 6, 9]]
    assert x.scatter(dim=1, index=T([[2]]), value=9).tolist() == [[0, 1, 9], [3, 4, 5]]
    assert x.scatter(index, x).tolist() == [[0, 1, 2], [0, 1, 2]]
    assert x.put_along_axis(T([[0]]), 7, 1).tolist() == [[7, 1, 2], [7, 4, 5]]
    assert paddle.diag(index, 1, padding_value=9).tolist() == [[9, 1], [9, 9]]
    assert F.one_hot(index).tolist() == [[0, 1]]
    assert x.masked_fill_(x > 3, 2**62 + 1) is x
    assert paddle.where_(x > 0, x, -x - 1).tolist() == x.tolist() == [[-1, 1, 2], [3, 2**62 + 1, 2**62 + 1]]


@pytest.mark.parametrize(
    ("pad", "options", "shape"),
    [
        ([1, 0, 0, 0, 0, 0, 0, 2], {}, [3, 3, 4, 7]),
        ([1, 0, 0, 0, 0, 0, 0, 2], {"pad_from_left_axis": False}, [4, 3, 4, 6]),
        ([1, 0, 0, 2], {}, [2, 3, 6, 6]),
        ([1, 0, 0, 2], {"data_format": "NHWC"}, [2, 5, 5, 5]),
        ([1, 0], {"data_format": "NHWC"}, [2, 3, 4, 6]),
        ([-1, 0, 0, 2], {"mode": "reflect"}, [2, 3, 6, 4]),
        ([-1, 0, 0, 2], {}, [2, 3, 6, 4]),
    ],
)
def test_which_axes_are_padded(pad, options, shape):
    x = paddle.ones([2, 3, 4, 5])
    assert F.pad(x, pad, **options).shape == F.pad(x, T(pad, "int32"), **options).shape == shape


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.gather(T([3])), IndexError, "gather: index 3 is out of range for axis 0 of size 3"),
        (lambda x: x[:, :0].gather(T([3])), IndexError, "gather: index 3"),
        (lambda x: x.gather(T([-1]).astype("uint64")), IndexError, "gather: index"),
        (lambda x: x.gather(T([1.0])), TypeError, "gather: an index must hold integers"),
        (lambda x: x.gather(T([[0, 1]])), ValueError, "gather: the index must be 1-D"),
        (lambda x: x.index_select(T([0]), 2), ValueError, "index_select: axis 2"),
        (lambda x: x.gather_nd(T([[0, 4]])), IndexError, "gather_nd: index 4 .* axis 1"),
        (lambda x: x.gather_nd(T([[0, 0, 0]])), ValueError, "gather_nd: x is"),
        (lambda x: x.take_along_axis(T([[-5]]), 1), IndexError, "take_along_axis: index -5"),
        (lambda x: x.take_along_axis(T([0]), 1), ValueError, "take_along_axis: .* same rank"),
        (lambda x: x.take_along_axis(T([[0]] * 4), 1, False), ValueError, "take_along_axis: .* larger"),
        (lambda x: x.put_along_axis(T([[0]] * 2), 1, 1), ValueError, "put_along_axis: .* broadcast"),
        (lambda x: x.put_along_axis(T([[0]]), 1, 1, "most"), ValueError, "put_along_axis: reduce"),
        (lambda x: x.scatter(T([0, 1]), x[:1]), ValueError, "scatter: there are 2 indices"),
        (lambda x: x.scatter(T([7]), x[:1]), IndexError, "scatter: index 7"),
        (lambda x: x.masked_select(x), TypeError, "masked_select: the mask must be bool"),
        (lambda x: x.masked_fill(T([True, False]), 0), ValueError, "masked_fill"),
        (lambda x: F.embedding(T([-1]), x), IndexError, "embedding: index -1"),
        (lambda x: F.embedding(T([0]), x, padding_idx=3), ValueError, "embedding: padding_idx 3"),
        (lambda x: F.one_hot(T([3]), 3), IndexError, "one_hot: index 3"),
        (lambda x: F.pad(x, [4, 0], "reflect"), ValueError, "pad: reflecting"),
        (lambda x: F.pad(x, [1, 1, 1]), ValueError, "pad: expected"),
        (lambda x: x.roll([1, 1]), ValueError, "roll: the shifts"),
        (lambda x: x.repeat_interleave(T([1, -1, 1]), 0), ValueError, "repeat_interleave: .* negative"),
        (lambda x: x.repeat_interleave(2**50), MemoryError, "allocate"),
        (lambda x: x[0].tril(), ValueError, "tril"),
        (lambda x: x.topk(5), ValueError, "topk: cannot take 5"),
        (lambda x: x[:0].argmax(), ValueError, "argmax: .* empty"),
        (lambda x: x.argmax(dtype="float32"), TypeError, "argmax: dtype"),
        (lambda x: x.astype("complex64").sort(), TypeError, "sort: .* no order"),
        (lambda x: x.cumsum(2), ValueError, "cumsum: axis 2"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(paddle.zeros([3, 4]))
