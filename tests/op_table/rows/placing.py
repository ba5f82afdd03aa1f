import itertools

import numpy as np
from numpy.lib import stride_tricks
from scipy import linalg

import sampan as paddle
from op_table import ALL, INEXACT, NUMBERS, Row, fixed, integers, uniform

MASK = np.array([True, False, True, True])


def written(index):
    def reference(x, value):
        x[index] = value
        return x

    return reference


def with_diagonal(x):
    np.fill_diagonal(x, 3, wrap=True)
    return x


def through_windows(x, value):
    result = x.clone()
    result.unfold(1, 2, 3)[:] = value
    return result


def restrided(x):
    return stride_tricks.as_strided(x.ravel()[1:], (3, 4), (2 * x.itemsize, x.itemsize))


def row(name, call, reference, *inputs, dtypes=NUMBERS, **options):
    return Row(name, call, reference, inputs, dtypes=dtypes, **options)


ROWS = [
    row(
        "unfold/tensor",
        lambda x: x.unfold(1, 3, 2),
        lambda x: stride_tricks.sliding_window_view(x, 3, 1)[:, ::2],
        uniform(2, 8, 3),
        empty=[(0, 8, 3)],
    ),
    row("unfold/write", through_windows, written((slice(None), [[0, 1], [3, 4]])), uniform(3, 6), uniform(2, 2)),
    row("as_strided", lambda x: x.flatten().clone().as_strided([3, 4], [2, 1], x.itemsize), restrided, uniform(3, 4)),
    row(
        "select_scatter", lambda x, v: x.select_scatter(v, 1, -2), written((slice(None), -2)), uniform(3, 4), uniform(3)
    ),
    row(
        "slice_scatter",
        lambda x, v: x.slice_scatter(v, [1], [1], [6], [2]),
        written((slice(None), slice(1, 6, 2))),
        uniform(2, 7),
        uniform(2, 3),
    ),
    row(
        "diagonal_scatter",
        lambda x, v: x.diagonal_scatter(v, 1),
        written(([0, 1, 2], [1, 2, 3])),
        uniform(3, 4),
        uniform(3),
    ),
    row("fill_diagonal_", lambda x: x.clone().fill_diagonal_(3, wrap=True), with_diagonal, uniform(7, 3)),
    row(
        "masked_scatter",
        lambda x, m, v: x.masked_scatter(m, v),
        lambda x, m, v: written((slice(None), m))(x, v[:6].reshape(2, 3)),
        uniform(2, 4),
        fixed(MASK),
        uniform(7),
    ),
    row(
        "block_diag",
        lambda *blocks: paddle.block_diag(blocks),
        linalg.block_diag,
        uniform(2, 3),
        uniform(2),
        uniform(1, 1),
    ),
    row(
        "multiplex",
        lambda x, y, i: paddle.multiplex([x, y], i),
        lambda x, y, i: np.where(i, y, x),
        uniform(5, 3),
        uniform(5, 3),
        integers(5, 1, high=2),
    ),
    row("crop", lambda x: paddle.crop(x, [-1, 2], [1, 1]), lambda x: x[1:, 1:3], uniform(3, 4), dtypes=ALL),
    *(
        row(f"rot90/{k}", lambda x, k=k: x.rot90(k, [2, 0]), lambda x, k=k: np.rot90(x, k, (2, 0)), uniform(2, 3, 4))
        for k in (1, 2, -1)
    ),
    row("dstack", lambda *parts: paddle.dstack(parts), lambda *parts: np.dstack(parts), uniform(3), uniform(1, 3)),
    row(
        "column_stack",
        lambda *parts: paddle.column_stack(parts),
        lambda *parts: np.column_stack(parts),
        uniform(3),
        uniform(3, 2),
    ),
    row("hsplit", lambda x: x.hsplit([1, 3]), lambda x: np.hsplit(x, [1, 3]), uniform(2, 5)),
    row("kron", paddle.kron, np.kron, uniform(2, 3), uniform(2, 1, 2), empty=[(0, 3), (2, 1, 2)]),
    row("vander", lambda x: x.vander(4), lambda x: np.vander(x, 4), uniform(5), dtypes=INEXACT + ("int64",)),
    row(
        "cartesian_prod",
        lambda *x: paddle.cartesian_prod(x),
        lambda *x: np.array([*itertools.product(*x)]),
        uniform(3),
        uniform(2),
    ),
    row(
        "combinations",
        lambda x: x.combinations(3),
        lambda x: np.array([*itertools.combinations(x, 3)]),
        uniform(5),
        needs_batch_size=True,
    ),
    row(
        "combinations/replacement",
        lambda x: x.combinations(3, True),
        lambda x: np.array([*itertools.combinations_with_replacement(x, 3)]),
        uniform(3),
        needs_batch_size=True,
    ),
]
