"""Tensors from and to Python, NumPy, DLPack and pickles."""

import copy
import pickle

import numpy as np
import pytest

import sampan as paddle

NUMPY_TYPES = [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
    "complex64",
    "complex128",
]


@pytest.mark.parametrize(
    "data, dtype",
    [
        (True, "bool"),
        (1, "int64"),
        (1.0, "float32"),
        (1j, "complex64"),
        ([], "float32"),
        ([[1, 2.0]], "float32"),
        (range(3), "int64"),
        ([np.ones(2)], "float32"),
        (np.float64(1), "float64"),
        (np.int32(1), "int32"),
        (np.ones(2), "float64"),
    ],
)
def test_inferred_dtype(data, dtype):
    x = paddle.to_tensor(data)
    assert (x.dtype, x.tolist(), x.stop_gradient) == (getattr(paddle, dtype), np.array(data).tolist(), True)


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_arrays_of_any_layout_make_the_round_trip(dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype)
    swapped = array.astype(array.dtype.newbyteorder())
    for form in (array, array.T, array[::-1, :, ::2], np.broadcast_to(array[0, 0], (2, 4)), array[:0], swapped):
        back = paddle.to_tensor(form).numpy()
        assert back.dtype == dtype
        np.testing.assert_array_equal(back, form)


def test_both_directions_copy():
    array = np.ones(2)
    x = paddle.to_tensor(array)
    array[0] = x.numpy()[1] = np.asarray(x)[1] = 5
    assert x.tolist() == [1, 1]


def test_bfloat16_meets_numpy_as_its_bits():
    x = paddle.to_tensor([1.0, -2.5], "bfloat16")
    assert (x.numpy().dtype, x.numpy().tolist(), x.tolist()) == (np.uint16, [0x3F80, 0xC020], [1, -2.5])
    assert paddle.to_tensor(x.numpy()).tolist() == [1, -2.5]
    assert paddle.to_tensor(np.array([7], "uint16"), "float32").tolist() == [7]


@pytest.mark.parametrize("dtype, rounded", [("float8_e4m3fn", [0.3125, -18, 448]), ("float8_e5m2", [0.3125, -20, 448])])
def test_float8_rounds_to_nearest(dtype, rounded):
    assert paddle.to_tensor([0.3, -18.5, 448], dtype).tolist() == rounded


def test_lists_may_hold_tensors():
    one = paddle.to_tensor(1, "int32")
    assert paddle.to_tensor([[one, 2.5], [3, one]]).tolist() == [[1, 2.5], [3, 1]]
    assert paddle.to_tensor([paddle.ones([2], "float64")]).dtype == paddle.float64


def test_numpy_reads_tensors():
    x = paddle.arange(3)
    assert np.array([x, x]).tolist() == [[0, 1, 2]] * 2
    assert np.array([x[1], x[2]]).tolist() == [1, 2]
    assert np.asarray(x, "float32").dtype == np.float32
    assert np.arange(5, 10)[x].tolist() == [5, 6, 7]


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_dlpack_shares_memory_in_both_directions(dtype):
    array = np.zeros((2, 3), dtype)
    x = paddle.from_dlpack(array.T)
    back = np.from_dlpack(x[1:])
    x.fill_(1)
    assert (x.shape, back.shape) == ([3, 2], (2, 2))
    assert array.all() and back.all()


def test_shared_memory_outlives_its_first_owner():
    array = np.from_dlpack(paddle.arange(100_000))
    x = paddle.from_dlpack(np.arange(100_000))
    litter = [paddle.zeros([100_000], "int64") for _ in range(3)], np.zeros(100_000)
    assert array[-1] == x[-1].item() == 99_999
    del litter


def test_a_capsule_is_consumed_once():
    capsule = paddle.to_dlpack(paddle.ones([2], "bfloat16"))
    assert paddle.from_dlpack(capsule).tolist() == [1, 1]
    with pytest.raises((ValueError, TypeError, RuntimeError), match="from_dlpack"):
        paddle.from_dlpack(capsule)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e5m2"])
def test_a_duplicate_has_its_own_memory_and_the_same_attributes(duplicate, dtype):
    x = paddle.to_tensor([[1.0, 2.0]], dtype, stop_gradient=False)
    x.label = "kept"
    twin = duplicate(x)
    x.set_value(paddle.zeros_like(x))
    assert (twin.tolist(), twin.dtype, twin.stop_gradient, twin.label) == ([[1, 2]], x.dtype, False, "kept")


def test_dtypes_places_and_shapes_pickle():
    things = [paddle.float16, paddle.CPUPlace(), paddle.ones([2, 3]).shape, paddle.ones([2, 3]).size]
    assert pickle.loads(pickle.dumps(things)) == things
