"""The members of `Tensor`, and the two dialects that programs call them in."""

import numpy as np
import pytest

import sampan as paddle


@pytest.fixture
def x():
    return paddle.arange(6.0).reshape([2, 3])


def test_shape_is_a_list_that_also_meets_tuples(x):
    assert isinstance(x.shape, list) and x.shape == [2, 3] and x.shape == (2, 3) and x.shape != (3, 2)
    assert x.shape[:1] + (4,) == (2, 4) and (1,) + x.shape == [1, 2, 3] and x.shape.numel() == 6


def test_size_is_a_number_and_a_function(x):
    assert (x.size, x.size + 1, x.size(), x.size(-1), x.numel().item()) == (6, 7, [2, 3], 3, 6)


def test_sizes_may_be_loose_or_tensors(x):
    three = paddle.to_tensor(3)
    for result in (x.reshape(3, 2), x.view(three, -1), x.reshape([np.int64(3), 2]), x.reshape(paddle.shape(x.T))):
        assert result.shape == [3, 2]
    for result in (paddle.zeros(4, 3), x.repeat(2, 1), x[0].expand(4, -1), x.new_ones(4, 3), x.new_full([4, 3], 1)):
        assert result.shape == [4, 3]
    assert paddle.zeros(3, "int32").dtype == paddle.int32


def test_keyword_aliases(x):
    assert x.sum(dim=0, keepdim=True).tolist() == x.sum(0, True).tolist() == [[3, 5, 7]]
    assert paddle.cat(tensors=[x, x], dim=1).shape == [2, 6]
    assert x.transpose(dim0=0, dim1=1).shape == [3, 2]
    with pytest.raises(ValueError, match="sum: got both 'axis' and its alias 'dim'"):
        x.sum(axis=0, dim=1)
    with pytest.raises(TypeError, match="dim"):
        x.max(dim=0)


def test_python_numbers(x):
    assert (x.item(4), x.item(1, 2), float(x[1, :1]), int(x.max()), complex(x.min())) == (4, 5, 3, 5, 0)
    assert [type(paddle.to_tensor(value).item()) for value in (True, 1, 1.0, 1j)] == [bool, int, float, complex]
    assert "abc"[paddle.to_tensor(1)] == "b"
    assert x.max() and not x.min()


def test_iteration_gives_rows(x):
    assert len(x) == 2 and [row.tolist() for row in x] == x.tolist()


def test_tensors_are_keys_by_identity_and_differ_from_other_objects(x):
    assert {x: 1, x.clone(): 2}[x] == 1
    assert x not in (None, "auto")


def test_to_takes_dtypes_devices_and_tensors(x):
    assert x.to("cpu") is x and x.to(paddle.CPUPlace(), copy=True) is not x
    for result in (x.to("int32"), x.to("cpu", paddle.int32, True), x.to(dtype=np.int32), x.to(x.int())):
        assert result.dtype == paddle.int32


def test_constructor():
    assert paddle.Tensor(2, 3).shape == [2, 3] and paddle.Tensor().shape == [0]
    assert (paddle.Tensor([1, 2]).dtype, paddle.Tensor(np.arange(2)).dtype) == (paddle.float32, paddle.int64)
    assert not paddle.tensor([1.0], requires_grad=True).stop_gradient
    assert paddle.Tensor(value=np.ones(2), name="given", persistable=True).name == "given"


def test_names_are_unique_and_stable(x):
    assert x.name == x.name != x.clone().name
    x.name = "chosen"
    assert x.name == "chosen"


def test_clearing_a_gradient():
    x = paddle.ones([2], requires_grad=True)
    x.sum().backward()
    x.clear_grad()
    assert x.gradient().tolist() == [0, 0]
    x.clear_gradient(False)
    assert x.grad is None


def test_ties_for_the_maximum():
    x = paddle.to_tensor([1.0, 3.0, 3.0], stop_gradient=False)
    assert paddle.grad(x.max(), x)[0].tolist() == paddle.grad(x.amax(), x)[0].tolist() == [0, 0.5, 0.5]


def test_gradients_of_powers_at_zero():
    x = paddle.zeros([1], requires_grad=True)
    assert [paddle.grad(x**power, x)[0].item() for power in (0, 1, 2)] == [0, 1, 0]


def test_sequences_reach_their_ends_exactly():
    assert paddle.linspace(0, 10, 4, "int32").tolist() == [0, 3, 6, 10]
    assert paddle.linspace(0.1, 0.7, 7, "float64").tolist()[::6] == [0.1, 0.7]
    assert (paddle.linspace(2, 3, 1).tolist(), paddle.arange(3, 0).tolist()) == ([2], [])


def test_arange_counts_in_the_precision_of_its_result():
    assert [len(paddle.arange(1, 1.3, 0.1, dtype)) for dtype in (None, "float64")] == [3, 4]


def test_clip_keeps_a_0d_shape_and_unlike_hardtanh_has_a_gradient_at_its_bounds():
    x = paddle.to_tensor(1.0, stop_gradient=False)
    clipped = x.clip(paddle.zeros([1]), paddle.ones([1]))
    assert clipped.shape == []
    assert [paddle.grad(y, x)[0].item() for y in (clipped, paddle.nn.functional.hardtanh(x))] == [1, 0]


def test_toolkits_can_patch_the_class(x, monkeypatch):
    monkeypatch.setattr(paddle.Tensor, "numel", lambda self: "patched")
    assert x.numel() == "patched"


@pytest.mark.parametrize("name", ["float16", "float32", "float64", "complex64"])
def test_finfo_agrees_with_numpy(name):
    ours, theirs = paddle.finfo(name), np.finfo(name)
    assert (ours.min, ours.max, ours.eps, ours.tiny) == (theirs.min, theirs.max, theirs.eps, theirs.tiny)


def test_the_cpu_is_the_device(x):
    assert paddle.set_device("cpu") == x.place == paddle.CPUPlace()
    assert paddle.get_device() == x.device == x.device.type == "cpu"
    assert x.place.is_cpu_place() and paddle.in_dynamic_mode() and not paddle.is_compiled_with_custom_device("npu")
