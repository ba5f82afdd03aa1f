"""Indexing and random ops in a graph that was captured with no size known."""

import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from sampan.static import InputSpec


def written(x, key, value):
    result = x.clone()
    result[key] = value
    return result


def captured(function):
    return paddle.jit.to_static(function, input_spec=[InputSpec([None, None], "float32")], full_graph=True)


CALLS = {
    "integers": lambda x: x[-1, None, 1],
    "slices": lambda x: x[::-1, 1 : x.shape[0]],
    "size as index": lambda x: x[x.shape[0] - 2],
    "tensor as index": lambda x: x[x[:, 0].argmax()],
    "index tensors": lambda x: x[paddle.arange(x.shape[0]), x.argmax(1)],
    "mask": lambda x: x[x > 0],
    "mask of rows": lambda x: x[x[:, 0] > 0, 1:],
    "write slice": lambda x: written(x, np.s_[1:, -1], x[:-1, 0]),
    "write mask": lambda x: written(x, x > 0, x[x > 0] * 2),
    "write list": lambda x: written(x, np.s_[:, [1, 0]], 3.0),
    "gather elements": lambda x: x.gather(1, x.argsort(1)[1:]),
    "scatter": lambda x: x.scatter(x[:, 0].argsort()[:2], x * 2, overwrite=False),
    "scatter_add": lambda x: x.scatter_add(1, x.argsort(1)[1:], x),
    "masked_select": lambda x: x.masked_select(x[0] > 0),
    "embedding": lambda x: F.embedding(x.argsort(0), x),
    "one_hot": lambda x: F.one_hot(x.argmin(1), x.shape[1]),
    "topk": lambda x: x.topk(x.shape[1] - 1).values,
    "unique": lambda x: x.round().unique(return_inverse=True)[1],
    "cumprod": lambda x: x.cumprod(0),
    "roll": lambda x: x.roll([-7, x.shape[0]], [0, 1]),
    "repeat": lambda x: x.repeat_interleave(x.shape[0], 1),
    "repeat counts": lambda x: x.repeat_interleave(x.argmax(1), 0),
    "triangle": lambda x: x.triu(1) + paddle.eye(x.shape[0], x.shape[1]),
    "diagonal": lambda x: x.diag(1).diag(),
    "reflect": lambda x: F.pad(x[None], [2, 1], "reflect"),
    "pad by size": lambda x: F.pad(x, [0, x.shape[1]]),
    "dropout": F.dropout,
    "normal": lambda x: paddle.normal(x, 2.0),
    "randint": lambda x: paddle.randint(0, x.shape[1], x.shape),
    "randperm": lambda x: x[paddle.randperm(x.shape[0])],
    "multinomial": lambda x: x.exp().multinomial(2),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_graph_gives_the_eager_result_for_each_size(name):
    graph = captured(CALLS[name])
    for shape in (3, 4), (6, 3):
        x = paddle.to_tensor(np.random.default_rng(1).normal(size=shape), "float32")
        paddle.seed(2)
        expected = CALLS[name](x).numpy()
        paddle.seed(2)
        np.testing.assert_allclose(graph(x).numpy(), expected, rtol=1e-6, strict=True)


def test_a_graph_draws_anew_on_each_run():
    graph = captured(lambda x: F.dropout(x) + paddle.rand([40]))
    x = paddle.ones([2, 40])
    assert not paddle.equal(graph(x), graph(x)).any()


@pytest.mark.parametrize("key", [5, -5, [5]], ids=str)
def test_a_graph_checks_its_indices(key):
    with pytest.raises((IndexError, ValueError)):
        captured(lambda x: x[key])(paddle.ones([2, 3]))
