import numpy as np

import sampan as paddle
from op_table import ALL, INEXACT, NUMBERS, REALS, Row, distinct, fixed, uniform

REPEATING = fixed([[2, 0, 2], [1, 0, 3], [2, 0, 2], [1, 0, 0]], follows_dtype=True)


def descending_order(x, axis):
    return np.lexsort((-x.astype(np.longdouble), ~np.isnan(x)), axis)


def largest_two(x):
    order = descending_order(x, 1)[:, :2]
    return np.take_along_axis(x, order, 1), order


def index_row(name, call, reference, inputs, dtypes=REALS, empty=None):
    return Row(name, call, reference, inputs, dtypes=dtypes, empty=empty, order=0)


def unique_row(axis):
    return Row(
        f"unique/axis_{axis}",
        lambda x: paddle.unique(x, True, True, True, axis),
        lambda x: np.unique(x.ravel() if axis is None else x, True, True, True, axis),
        [REPEATING],
        dtypes=REALS,
        order=0,
        needs_batch_size=axis == 1,
    )


ROWS = [
    Row("sort", lambda x: x.sort(0), lambda x: np.sort(x, 0), [distinct(5, 3)], dtypes=REALS, empty=[(0, 3)]),
    index_row(
        "argsort",
        lambda x: x.argsort(descending=True),
        lambda x: descending_order(x, -1),
        [distinct(3, 150)],
        empty=[(3, 0)],
    ),
    Row("topk", lambda x: x.topk(2, 1), largest_two, [distinct(2, 5, 3)], dtypes=REALS, empty=[(0, 5, 3)]),
    index_row("argmax", lambda x: x.argmax(1), lambda x: x.argmax(1), [distinct(2, 5, 3)], empty=[(0, 5, 3)]),
    index_row("argmin", lambda x: x.argmin(keepdim=True), lambda x: x.argmin(keepdims=True), [distinct(4, 5)]),
    index_row(
        "searchsorted",
        lambda x, values: paddle.searchsorted(x, values, right=True),
        lambda x, values: np.searchsorted(x, values, "right"),
        [fixed([0, 1, 1, 2], follows_dtype=True), REPEATING],
    ),
    unique_row(None),
    unique_row(0),
    unique_row(1),
    index_row("nonzero", paddle.nonzero, np.argwhere, [REPEATING], dtypes=ALL),
    index_row("nonzero/tuple", paddle.where, np.nonzero, [REPEATING], dtypes=ALL),
    Row("cumsum", lambda x: x.cumsum(1), lambda x: x.cumsum(1), [uniform(2, 5, 3)], dtypes=NUMBERS, empty=[(2, 0, 3)]),
    Row("cumsum/flat", paddle.cumsum, np.cumsum, [uniform(3, 4)], any_shape=True),
    Row("cumprod", lambda x: x.cumprod(0), lambda x: x.cumprod(0), [uniform(5, 3)], dtypes=INEXACT, empty=[(0, 3)]),
    Row(
        "cumprod/zeros",
        lambda x: x.cumprod(1),
        lambda x: x.cumprod(1),
        [fixed([[2, 0, 1.5, -1], [0, 2, 0, 0.5], [0, 0, 0, 2]], follows_dtype=True)],
    ),
]
