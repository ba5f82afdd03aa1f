"""Each row takes its dtype and sizes from its input, so that capture sees them as unknowns."""

import numpy as np

import sampan as paddle
from op_table import ALL, FLOATS, NUMBERS, REALS, Row, fixed, uniform


def creation(name, call, reference, dtypes=ALL, any_shape=True):
    return Row(name, call, reference, [uniform(3, 7)], dtypes=dtypes, any_shape=any_shape, order=0)


def count(x):
    return x.shape.numel()


ROWS = [
    creation("zeros", lambda x: paddle.zeros(x.shape, x.dtype), np.zeros_like),
    creation("ones", lambda x: paddle.ones(paddle.shape(x), x.dtype), np.ones_like),
    creation("full", lambda x: paddle.full([2, *x.shape], 3, x.dtype), lambda x: np.full((2, *x.shape), 3), NUMBERS),
    creation("full/tensor", lambda x: paddle.full([2], x.numel(), "int64"), lambda x: np.full(2, x.size)),
    creation("zeros_like", paddle.zeros_like, np.zeros_like),
    creation("ones_like", paddle.ones_like, np.ones_like),
    creation("full_like", lambda x: paddle.full_like(x, 5), lambda x: np.full_like(x, 5)),
    creation("shape", paddle.shape, lambda x: np.array(x.shape, "int64")),
    creation("numel", paddle.numel, np.size),
    creation("arange", lambda x: paddle.arange(count(x)), lambda x: np.arange(x.size)),
    creation("arange/down", lambda x: paddle.arange(x.numel(), 2, -3), lambda x: np.arange(x.size, 2, -3)),
    creation(
        "arange/fraction",
        lambda x: paddle.arange(0.5, count(x), 0.75, x.dtype),
        lambda x: np.arange(0.5, x.size, 0.75),
        ["float32", "float64"],
    ),
    creation(
        "linspace", lambda x: paddle.linspace(-1, 2, count(x), x.dtype), lambda x: np.linspace(-1, 2, x.size), FLOATS
    ),
    creation("logspace", lambda x: paddle.logspace(0, 3, 4, 2, x.dtype), lambda x: 2 ** np.arange(4), REALS, False),
    Row("arange/tensors", paddle.arange, np.arange, [fixed(0.5), fixed(4.0), fixed(0.25)], dtypes=["float32"]),
    Row("assign", paddle.assign, np.copy, [uniform(3, 7)], dtypes=ALL, any_shape=True),
    Row(
        "meshgrid",
        paddle.meshgrid,
        lambda *vectors: np.meshgrid(*vectors, indexing="ij"),
        [uniform(2), uniform(3), uniform(4)],
        dtypes=ALL,
        empty=[(2,), (0,), (3,)],
    ),
    Row("meshgrid/xy", lambda *x: paddle.meshgrid(x, indexing="xy"), np.meshgrid, [uniform(2), uniform(3), uniform(4)]),
]
