"""PyTorch's forms of functions and layers, and the proxy for `import torch`."""

import importlib
import sys

import numpy as np
import pytest
from scipy import special

import sampan as paddle
from sampan import compat

ARRAY = np.array([[3.0, 1, 2, 5], [0, 7, -1, 4]])


def listed(results):
    return [result.tolist() for result in results]


def test_functions():
    x = paddle.to_tensor(ARRAY)
    assert listed(compat.max(x, 1)) == [[5, 7], [3, 1]]
    assert compat.min(x, dim=0, keepdim=True).indices.tolist() == [[1, 0, 1, 1]]
    assert (compat.max(x).item(), compat.min(x, -x).tolist()) == (7, (-abs(ARRAY)).tolist())
    assert listed(compat.median(x, 1)) == [[2, 0], [2, 0]]
    assert listed(compat.sort(x, 1, True)) == [(-np.sort(-ARRAY)).tolist(), np.argsort(-ARRAY).tolist()]
    assert [part.shape for part in compat.split(x, 3, 1)] == [[2, 3], [2, 1]]
    assert listed(compat.unique(x[0] // 2, True, True)) == [[0, 1, 2], [1, 0, 1, 2]]
    assert compat.equal(x, x.long()) is True
    assert listed(compat.slogdet(x[:, 1:3])) == pytest.approx([-1, np.log(15)])
    out = (paddle.empty([0]), paddle.empty([0]))
    compat.nanmedian(paddle.full([1, 2], np.nan), 1, out=out)
    assert out[0].isnan().all() and out[1].tolist() == [0]
    assert compat.seed() == paddle.Generator().initial_seed()
    with pytest.raises(TypeError, match="max: expected"):
        compat.max(x, keepdim=True)


def test_layers():
    x = paddle.to_tensor(ARRAY, "float32")
    layer = compat.nn.Linear(4, 3)
    assert layer.weight.abs().max() <= 0.5
    np.testing.assert_allclose(layer(x).numpy(), ARRAY @ layer.weight.numpy().T + layer.bias.numpy(), atol=1e-5)
    assert compat.nn.AvgPool1d(2, padding=1)(x[None]).tolist() == [[[1.5, 1.5, 2.5], [0, 3, 2]]]
    assert compat.nn.functional.pad(x, [1, 0, 0, 2]).tolist() == np.pad(ARRAY, [(0, 2), (1, 0)]).tolist()
    assert compat.nn.Unfold([1, 2], stride=2)(x[None, None]).tolist() == [[[3, 2], [1, 5]]]
    np.testing.assert_allclose(compat.nn.Softmax()(x).numpy(), special.softmax(ARRAY, 1), atol=1e-6)


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize("options", [{}, {"kdim": 3, "vdim": 3, "add_bias_kv": True, "add_zero_attn": True}])
def test_attention(options, need_weights):
    rng = np.random.default_rng(0)
    layer = compat.nn.MultiheadAttention(4, 2, dtype="float64", **options)
    state = {name: rng.normal(size=value.shape) for name, value in layer.state_dict().items()}
    layer.set_state_dict(state)
    query, memory = rng.normal(size=(3, 2, 4)), rng.normal(size=(5, 2, options.get("kdim", 4)))
    padded = np.array([[0, 0, 0, 0, 0], [0, 1, 0, 0, 0]], bool)

    def heads(x, index, part):
        if options:
            x = x @ state[f"{part}_proj_weight"].T + state[f"{part}_proj_bias"]
        else:
            x = x @ np.split(state["in_proj_weight"], 3)[index].T + np.split(state["in_proj_bias"], 3)[index]
        if options and index:
            x = np.concatenate([x, state[f"bias_{part}"].repeat(2, 1), np.zeros((1, 2, 4))])
        return x.reshape(-1, 2, 2, 2)

    q, k, v = map(heads, (query, memory, memory), range(3), "qkv")
    scores = np.einsum("qbhd,kbhd->bhqk", q, k) / 2**0.5
    scores[..., :5] += np.where(padded[:, None, None] | np.triu(np.ones((3, 5), bool), 1), -np.inf, 0)
    weights = special.softmax(scores, -1)
    mixed = np.einsum("bhqk,kbhd->qbhd", weights, v).reshape(3, 2, 4)

    result, found = layer(*map(paddle.to_tensor, (query, memory, memory, padded)), need_weights, is_causal=True)
    np.testing.assert_allclose(result.numpy(), mixed @ state["out_proj.weight"].T + state["out_proj.bias"])
    assert np.allclose(found.numpy(), weights.mean(1)) if need_weights else found is None


@pytest.fixture
def packages(tmp_path, monkeypatch):
    """A stand-in for PyTorch, and two modules that import it at once and later."""
    (tmp_path / "torch.py").write_text("sin = 'real'")
    for name in ("first_user", "second_user"):
        (tmp_path / f"{name}.py").write_text("import torch\ndef later():\n    from torch import sin\n    return sin")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(compat.proxy, "_blocked", set())
    yield importlib.import_module
    paddle.disable_compat()
    for name in ("torch", "first_user", "second_user"):
        sys.modules.pop(name, None)


def test_the_proxy_comes_and_goes(packages):
    real = packages("torch")
    paddle.enable_compat(blocked_modules="second_user")
    torch = packages("torch")
    assert (torch.sin, torch.sort, torch.nn.Linear) == (paddle.sin, compat.sort, compat.nn.Linear)
    assert packages("torch.nn.functional").pad is compat.nn.functional.pad
    assert torch.relu(torch.tensor([-1.0])).tolist() == [0]
    assert (packages("first_user").later(), packages("second_user").later()) == (paddle.sin, "real")
    with pytest.raises(ModuleNotFoundError):
        packages("torch.nothing")
    with compat.use_torch_proxy_guard(enable=False):
        assert packages("torch") is real
    assert packages("torch") is torch
    paddle.disable_compat()
    assert packages("torch") is real and "torch.nn" not in sys.modules


def test_the_proxy_keeps_to_its_scope(packages):
    paddle.enable_compat(scope={"first_user"})
    inside, outside = packages("first_user"), packages("second_user")
    assert (inside.torch.sin, inside.later()) == (paddle.sin, paddle.sin)
    assert (outside.torch.sin, outside.later()) == ("real", "real")
