"""Message passing and sparse tensors. The fixed edges repeat a pair, and leave node 2 with nothing."""

import numpy as np

import sampan as paddle
from op_table import FLOATS, INEXACT, NUMBERS, REALS, Row, distinct, fixed, uniform

SOURCES, TARGETS = np.array([0, 3, 1, 2, 3, 0]), np.array([1, 0, 1, 3, 0, 3])
EDGES = [fixed(SOURCES), fixed(TARGETS)]
COMBINE = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}


def reduced(messages, targets, how, count=4):
    groups = [messages[targets == row] for row in range(count)]
    return np.stack(
        [getattr(np, how)(group, 0) if len(group) else np.zeros_like(messages[0]) for group in groups]
    ).astype(messages.dtype)


def send_row(how, dtypes):
    return Row(
        f"send_u_recv/{how}",
        lambda x, sources, targets: paddle.geometric.send_u_recv(x, sources, targets, how),
        lambda x, sources, targets: reduced(x[sources], targets, how),
        [distinct(4, 7), *EDGES],
        dtypes=dtypes,
    )


def segment_row(how):
    return Row(
        f"segment_{how}",
        lambda x, ids: getattr(paddle.geometric, f"segment_{how}")(x, ids),
        lambda x, ids: reduced(x, ids, how),
        [distinct(6, 2, 3), fixed(TARGETS)],
    )


def edge_row(combine, how, width, dtypes=FLOATS):
    return Row(
        f"send_ue_recv/{combine}_{how}_{width}",
        lambda x, y, sources, targets: paddle.geometric.send_ue_recv(x, y, sources, targets, combine, how, 5),
        lambda x, y, sources, targets: reduced(COMBINE[combine](x[sources], y), targets, how, 5),
        [uniform(4, 5), uniform(6, width, low=0.5), *EDGES],
        dtypes=dtypes,
    )


def coo(values):
    return paddle.sparse.sparse_coo_tensor([TARGETS, SOURCES], values, [4, 4], stop_gradient=values.stop_gradient)


def dense(values):
    matrix = np.zeros((4, 4, *values.shape[1:]), values.dtype)
    np.add.at(matrix, (TARGETS, SOURCES), values)
    return matrix


def stored_softmax(values):
    scores = np.where(dense(np.ones(6)) > 0, dense(values), np.finfo("float64").min)
    powers = np.exp(scores - scores.max(1, keepdims=True)) * (dense(np.ones(6)) > 0)
    return powers / np.maximum(powers.sum(1, keepdims=True), 1e-300)


ROWS = [
    send_row("sum", NUMBERS),
    send_row("mean", INEXACT),
    send_row("max", REALS),
    send_row("min", FLOATS),
    *map(segment_row, ["mean", "max"]),
    edge_row("mul", "sum", 1, INEXACT),
    edge_row("sub", "mean", 5),
    edge_row("div", "sum", 5),
    Row(
        "send_uv",
        lambda x, y, sources, targets: paddle.geometric.send_uv(x, y, sources, targets, "mul"),
        lambda x, y, sources, targets: x[sources] * y[targets, None],
        [uniform(4, 3), uniform(4), *EDGES],
    ),
    Row(
        "sparse.matmul",
        lambda values, y: paddle.sparse.matmul(coo(values).to_sparse_csr(), y),
        lambda values, y: dense(values) @ y,
        [uniform(6), uniform(4, 9)],
        dtypes=INEXACT,
        needs_batch_size=True,
    ),
    Row(
        "sparse.matmul/both",
        lambda a, b: (coo(a) @ coo(b)).to_dense(),
        lambda a, b: dense(a) @ dense(b),
        [uniform(6), uniform(6)],
        dtypes=INEXACT,
        needs_batch_size=True,
    ),
    Row(
        "sparse.masked_matmul",
        lambda x, y: paddle.sparse.masked_matmul(x, y, coo(paddle.ones([6]))).to_dense(),
        lambda x, y: x @ y * (dense(np.ones(6)) > 0),
        [uniform(4, 9), uniform(9, 4)],
        dtypes=INEXACT,
        needs_batch_size=True,
    ),
    Row(
        "sparse.softmax",
        lambda values: paddle.sparse.nn.functional.softmax(coo(values)).to_dense(),
        stored_softmax,
        [uniform(6)],
        needs_batch_size=True,
    ),
]
