"""Flags, lazy parameters, mapped files, and the promises of Paddle 2.2."""

import numpy as np
import pytest

import sampan as paddle
from sampan import nn


def test_the_four_changes_of_paddle_2_2():
    array = np.ones(3, "float32")
    x = paddle.to_tensor(array, stop_gradient=False)
    assert paddle.grad((x * x).sum(), x)[0].tolist() == [2] * 3
    for key in (slice(1.0, None), slice(None, 2.0), slice(None, None, 1.0), slice(paddle.to_tensor(1.0), None)):
        with pytest.raises(TypeError):
            x[key]
    total = (x > 0).sum()
    assert (total.dtype, total.item()) == (paddle.int64, 3)
    copy = paddle.to_tensor(x).fill_(5)
    array[:] = 7
    assert (x.tolist(), copy.tolist()) == ([1] * 3, [5] * 3)


def test_flags_are_remembered(monkeypatch):
    monkeypatch.setattr(paddle.framework.flags, "_values", dict(paddle.framework.flags._values))
    monkeypatch.setenv("FLAGS_use_mkldnn", "1")
    paddle.framework.flags.read_environment()
    paddle.set_flags({"FLAGS_conv_workspace_size_limit": 400})
    found = paddle.get_flags(["FLAGS_conv_workspace_size_limit", "FLAGS_use_mkldnn"])
    assert [*map(repr, found.values())] == ["400", "True"]
    with pytest.raises(ValueError, match="FLAGS_nothing"):
        paddle.get_flags("FLAGS_nothing")
    with pytest.raises(NotImplementedError, match="FLAGS_set_to_1d"):
        paddle.set_flags({"FLAGS_set_to_1d": True})


def test_a_flag_finds_the_first_nan():
    x = -paddle.ones([1])
    paddle.set_flags({"FLAGS_check_nan_inf": 1})
    try:
        with pytest.raises(RuntimeError, match=r"sqrt.*NaN"):
            x.sqrt()
    finally:
        paddle.set_flags({"FLAGS_check_nan_inf": False})
    assert x.sqrt().isnan()


def network():
    return nn.Sequential(nn.Embedding(5, 3, padding_idx=0), nn.Linear(3, 4), nn.LayerNorm(4))


@pytest.mark.parametrize("loads", [False, True])
def test_lazy_parameters_come_to_what_eager_ones_are(loads):
    with paddle.LazyGuard():
        lazy, huge = network(), nn.Linear(10**6, 10**6)
    assert huge.weight.shape == [10**6] * 2 and not huge.weight._is_initialized()
    with pytest.raises(ValueError, match="LazyGuard"):
        huge.bias.numpy()
    paddle.seed(1)
    eager = network()
    paddle.seed(1 + loads)
    if loads:
        lazy.set_state_dict(eager.state_dict())
    for parameter in lazy.parameters():
        parameter.initialize()
    ids = paddle.arange(5)
    assert lazy(ids).equal_all(eager(ids))
    lazy(ids).sum().backward()
    assert all(parameter.grad is not None for parameter in lazy.parameters())


def test_slices_of_a_mapped_file(tmp_path):
    np.arange(4, dtype="int32").tofile(tmp_path / "numbers")
    storage = paddle.MmapStorage(str(tmp_path / "numbers"), 16)
    assert storage.get_slice("uint8", 4, 12).view("int32").tolist() == [1, 2]
    assert storage.get_slice("int32", 8).tolist() == [2, 3]
    with pytest.raises(ValueError, match="16 bytes"):
        storage.get_slice("int32", 8, 11)


def test_constructors():
    assert (paddle.LongTensor([1.5]).tolist(), paddle.HalfTensor(2, 3).shape) == ([1], [2, 3])
    assert isinstance(paddle.ones([1]), paddle.FloatTensor) and not isinstance(paddle.ones([1]), paddle.IntTensor)
    assert paddle.range(0, 0.3, 0.1).tolist() == pytest.approx([0, 0.1, 0.2, 0.3])
    array = np.zeros(2)
    paddle.asarray(array).fill_(1)
    paddle.asarray(array, copy=False)[1] = 2
    assert array.tolist() == [0, 2]
    assert paddle.shard_index(paddle.to_tensor([[16], [1]]), 20, 2, 1).tolist() == [[6], [-1]]


def test_functions_are_at_paddles_paths():
    from sampan.tensor.manipulation import concat
    from sampan.tensor.math import frexp

    assert (concat, frexp) == (paddle.concat, paddle.frexp)
