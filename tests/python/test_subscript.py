"""Square brackets, against NumPy."""

import numpy as np
import pytest

import sampan as paddle


def random_slice(rng):
    start, stop = (None if rng.random() < 0.4 else int(rng.integers(-6, 7)) for _ in range(2))
    return slice(start, stop, [None, 1, 2, -1, -2, 7][rng.integers(6)])


def random_key(rng, shape, arrays):
    key, axis, has_mask = [], 0, False
    while axis < len(shape) and rng.random() < 0.9:
        choice, size = rng.random(), shape[axis]
        if choice < 0.1:
            key.append(None)
        elif choice < 0.2 and not any(item is ... for item in key):
            key += [..., random_slice(rng)]
            break
        elif choice < 0.5 or size == 0 or has_mask:
            key.append(random_slice(rng))
            axis += 1
        elif not arrays or choice > 0.9:
            key.append(int(rng.integers(-size, size)))
            axis += 1
        elif choice < 0.65 and not any(isinstance(item, np.ndarray) for item in key):
            key.append(rng.random(shape[axis : axis + int(rng.integers(1, 3))]) < 0.6)
            axis, has_mask = axis + key[-1].ndim, True
        else:
            key.append(rng.integers(-size, size, [(3,), (1,), (2, 1), (2, 3)][rng.integers(4)]))
            axis += 1
    return tuple(key)


def for_numpy(array, key):
    """A view and a key that mean to NumPy what the key does here, where integers apply before index tensors."""
    if not any(isinstance(item, np.ndarray) for item in key):
        return array, key
    first = []
    for item in key:
        if isinstance(item, int) or item is ...:
            first.append(item)
        elif item is not None:
            first += [slice(None)] * (item.ndim if getattr(item, "dtype", None) == "bool" else 1)
    return array[tuple(first)], tuple(item for item in key if not isinstance(item, int))


def read(array, key):
    view, rest = for_numpy(array, key)
    return view[rest]


def laid_out(rng, x):
    """x, or half of the time its values with the axes reversed in memory and running backwards."""
    backwards = (slice(None, None, -1),) * x.ndim
    return x if rng.random() < 0.5 else x[backwards].T.contiguous().T[backwards]


def cases(arrays):
    rng = np.random.default_rng(5)
    for _ in range(400):
        shape = tuple(rng.choice([0, 1, 2, 3, 4], rng.integers(5), p=[0.04, 0.16, 0.2, 0.3, 0.3]))
        yield rng, rng.normal(size=shape), random_key(rng, shape, arrays)


def with_tensors(key):
    return tuple(paddle.to_tensor(item) if isinstance(item, np.ndarray) else item for item in key)


def assert_same(tensor, expected, key=None):
    np.testing.assert_array_equal(tensor.numpy(), np.asarray(expected), err_msg=str(key), strict=True)


@pytest.mark.parametrize("arrays", [False, True])
def test_reading_and_its_gradient(arrays):
    for rng, array, key in cases(arrays):
        x = paddle.to_tensor(array, stop_gradient=False)
        picked = laid_out(rng, x)[with_tensors(key)]
        assert_same(picked, read(array, key), key)
        weights = rng.integers(1, 9, tuple(picked.shape)).astype("float64")
        (picked * paddle.to_tensor(weights)).sum().backward()
        positions = read(np.arange(array.size).reshape(array.shape), key)
        expected = np.bincount(np.ravel(positions), weights.ravel(), array.size).astype("float64")
        assert_same(x.grad, expected.reshape(array.shape), key)


@pytest.mark.parametrize("arrays", [False, True])
@pytest.mark.parametrize("tracked", [False, True])
def test_writing_and_its_gradient(arrays, tracked):
    for rng, array, key in cases(arrays):
        shape = read(array, key).shape
        values = np.asarray(rng.normal(size=shape[rng.integers(len(shape) + 1) :]))
        source = paddle.to_tensor(array, stop_gradient=not tracked)
        value = paddle.to_tensor(values, stop_gradient=not tracked)
        x = laid_out(rng, source.clone())
        x[key] = value
        expected = array.copy()
        view, rest = for_numpy(expected, key)
        view[rest] = np.broadcast_to(values, shape).copy()
        assert_same(x, expected, key)
        if tracked:
            old, new = paddle.grad(x.sum(), [source, value])
            assert_same(old, (expected == array).astype("float64"), key)
            assert_same(new, np.reshape([float((expected == item).sum()) for item in values.flat], values.shape), key)


@pytest.mark.parametrize(
    "key",
    [
        [],
        [2, 0],
        [[0, 1], [1, 1]],
        [True, False, True],
        range(2),
        ((0, 1), (1, 2)),
        ([True, False, True], [1, 2]),
        np.int32(1),
        np.array(1),
        True,
        False,
        (slice(None), np.True_),
        slice(-(10**30), 10**30),
        slice(None, None, -(10**30)),
        slice(np.int64(1), None),
    ],
    ids=str,
)
def test_python_and_numpy_objects_as_indices(key):
    array = np.arange(12).reshape(3, 4)
    assert_same(paddle.to_tensor(array)[key], array[key])


def test_integers_are_applied_before_index_tensors():
    array = np.arange(24).reshape(2, 3, 4)
    assert_same(paddle.to_tensor(array)[0, :, [1, 2]], array[0][:, [1, 2]])


def test_basic_items_give_views_and_index_tensors_give_copies():
    x = paddle.zeros([3, 4], "int64")
    one = paddle.to_tensor(1)
    x[one][one : paddle.to_tensor([3])].fill_(7)
    x[[0]].fill_(9)
    x.diagonal(1).add_(one)
    assert x.tolist() == [[0, 1, 0, 0], [0, 7, 8, 0], [0, 0, 0, 1]]


def test_a_value_may_overlap_its_target():
    x = paddle.arange(5)
    x[1:] = x[:-1]
    assert x.tolist() == [0, 0, 1, 2, 3]
    x[[4, 3, 2, 1, 0]] = x
    assert x.tolist() == [3, 2, 1, 0, 0]


def test_values_are_cast_and_may_be_lists():
    x = paddle.zeros([2, 2], "int64")
    x[0] = [1.5, 2**40]
    x[[1], 1] = 2**62 + 1
    assert x.tolist() == [[1, 2**40], [0, 2**62 + 1]]
    wide = paddle.zeros([2], "float64")
    wide[:] = [0.1, 0.2]
    assert wide.tolist() == [0.1, 0.2]


def test_backward_notices_a_write_to_a_saved_tensor():
    factor = paddle.ones([3])
    y = paddle.to_tensor([1.0, 2.0, 3.0], stop_gradient=False) * factor
    factor[[0]] = 5
    with pytest.raises(RuntimeError, match=r"in.place"):
        y.sum().backward()


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        (3, IndexError, "index 3 is out of range for axis 0 of size 3"),
        ((0, -5), IndexError, "index -5 is out of range for axis 1 of size 4"),
        (10**30, IndexError, "out of range"),
        ([0, 3], IndexError, "index 3 is out of range"),
        (([0], [-5]), IndexError, "index -5 is out of range"),
        ((0, 0, 0), IndexError, "too many"),
        ((..., ...), IndexError, "one ellipsis"),
        ([True, False], IndexError, "mask of shape"),
        (1.0, IndexError, "must be an integer"),
        ([1.0], IndexError, "integers or booleans"),
        (([0, 1], [0, 1, 2]), ValueError, "broadcast"),
        (slice(None, None, 0), ValueError, "step"),
        (slice(1.5, None), TypeError, "float"),
        ("a", TypeError, "str"),
    ],
    ids=str,
)
def test_bad_indices_are_refused_and_change_nothing(key, error, message):
    x = paddle.zeros([3, 4])
    with pytest.raises(error, match=f"__getitem__.*{message}"):
        x[key]
    with pytest.raises(error, match=f"__setitem__.*{message}"):
        x[key] = 1
    assert not x.any()


@pytest.mark.parametrize("key", [0, [0, 1], np.ones((3, 4), bool)], ids=str)
def test_a_value_must_broadcast(key):
    with pytest.raises(ValueError, match=r"__setitem__: a value of shape \[5\]"):
        paddle.zeros([3, 4])[key] = paddle.ones([5])
