"""In-place changes mixed with autograd, stored gradients, integer ranges and sizes that overflow."""

import threading

import numpy as np
import pytest

import sampan


def leaf(values):
    return sampan.to_tensor(values, dtype="float32", stop_gradient=False)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int64", "complex64"])
def test_a_stored_gradient_of_another_dtype_accumulates(dtype):
    x = leaf([1, 2])
    x.grad = sampan.ones([2], dtype)
    (x * 3).sum().backward()
    assert x.grad.tolist() == [4, 4]


def test_a_gradient_from_before_a_cast_accumulates():
    x = leaf([1, 2])
    x.sum().backward()
    x.data = sampan.ones([2], "float64")
    x.sum().backward()
    assert x.grad.dtype == sampan.float64
    assert x.grad.tolist() == [2, 2]


def test_a_stored_gradient_of_another_shape_is_refused_and_kept():
    x = leaf([1, 2])
    x.sum().backward()
    x.data = sampan.ones([1])
    with pytest.raises(ValueError, match=r"backward: .* still holds a gradient"):
        x.sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_accumulating_counts_as_a_change_to_a_saved_gradient():
    x = leaf([1, 2])
    x.sum().backward()
    product = (leaf([1, 1]) * x.grad).sum()
    x.sum().backward()
    with pytest.raises(RuntimeError, match="changed in place"):
        product.backward()


def test_threads_lose_no_gradient_of_a_shared_leaf():
    x = leaf(np.ones(100_000))

    def work():
        for _ in range(100):
            (x * 1).sum().backward()

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (x.grad.numpy() == 300).all()


def test_a_hook_may_not_reshape_its_gradient_in_place():
    def hook(gradient):
        gradient.unsqueeze_(0)

    x = leaf([1, 2])
    x.register_hook(hook)
    with pytest.raises(ValueError, match="register_hook"):
        (x * 2).sum().backward()


@pytest.mark.parametrize(
    "rearrange",
    [
        lambda y: y.transpose_([1, 0, 2]),
        lambda y: y.transpose_([2, 0, 1]),
        lambda y: y.reshape_([4, 3]).transpose_([1, 0]).unsqueeze_(1),
    ],
)
def test_a_view_follows_a_root_that_is_rearranged_in_place(rearrange):
    def loss(x):
        y = x * 1
        view = y[0]
        rearrange(y)
        view.scale_(10)
        y.multiply_(sampan.arange(1.0, 13.0).reshape(y.shape))
        return y.sum() + (view * sampan.arange(6.0).reshape([2, 3])).sum()

    x = leaf(np.ones((2, 2, 3)))
    loss(x).backward()
    # The loss is linear, so its gradient is its value at each unit vector.
    expected = [loss(sampan.to_tensor(unit.reshape(2, 2, 3))).item() for unit in np.eye(12, dtype="float32")]
    assert x.grad.flatten().tolist() == expected


def test_a_stopped_view_stays_stopped_until_it_is_given_a_differentiable_value():
    y = leaf([1, 2]) * 1
    view = y[:1]
    view.stop_gradient = True
    y.scale_(2)
    assert view.stop_gradient
    view.add_(leaf([1]))
    assert not view.stop_gradient


@pytest.mark.parametrize("change", [lambda y: y.scale_(3), lambda y: y[:1].scale_(3), lambda y: y.detach_()])
def test_a_stopped_tensor_that_changes_forgets_its_history(change):
    x = leaf([1, 2])
    y = x * 2
    y.stop_gradient = True
    change(y)
    y.stop_gradient = False
    y.sum().backward()
    assert x.grad is None
    assert y.grad.tolist() == [1, 1]


def test_integers_keep_their_digits():
    assert sampan.to_tensor([2**53 + 1]).scale(1.0).item() == 2**53 + 1
    assert sampan.to_tensor([2**24 + 1], dtype="int32").scale(2.0, 1.0).item() == 2**25 + 3
    assert sampan.full([1], 2**64 - 1, "uint64").item() == 2**64 - 1


def test_numbers_beyond_an_integer_dtype_do_not_wrap_where_order_matters():
    x = sampan.to_tensor([200], dtype="uint8")
    assert x.clip(-5, 1000).item() == 200
    assert (x < sampan.to_tensor(300)).item()
    assert (sampan.to_tensor([5], dtype="int32") < sampan.to_tensor(2**32)).item()
    with pytest.raises(ValueError, match="floor_divide: -1 does not fit in uint8"):
        x // -1


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("expand", lambda: sampan.ones([1]).expand([2**32] * 2)),
        ("tile", lambda: sampan.ones([4]).tile([2**62])),
        ("reshape", lambda: sampan.ones([4]).reshape([2**32] * 2)),
        ("concat", lambda: sampan.concat([sampan.zeros([0, 2**62])] * 3, 1)),
        ("split", lambda: sampan.split(sampan.ones([2]), [2**62] * 3)),
        ("pad", lambda: sampan.nn.functional.pad(sampan.ones([2]), [2**62] * 2)),
    ],
)
def test_a_size_that_overflows_names_the_op(name, call):
    with pytest.raises(ValueError, match=f"^{name}: "):
        call()
