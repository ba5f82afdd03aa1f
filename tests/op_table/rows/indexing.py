import numpy as np

import sampan as paddle
import sampan.nn.functional as F
from op_table import ALL, FLOATS, INEXACT, NUMBERS, REALS, Row, distinct, fixed, integers, mask, uniform

REPEATED = fixed([2, 0, 2, -1])
COLUMNS = fixed([[1, 1, 3], [0, 2, 0], [-1, 3, 2]])
PATTERN = fixed([[True, False, True, True], [False, False, True, False], [True, False, False, False]])


def assigned(x, key, value):
    result = x.copy()
    result[key] = value
    return result


def combined(ufunc, x, key, value):
    result = x.copy()
    ufunc.at(result, key, value)
    return result


def in_rows(index):
    return np.arange(len(index))[:, None], index


def written(x, key, value):
    result = x.clone()
    result[key] = value
    return result


def reduction_row(reduce, ufunc, neutral, include_self, dtypes):
    def reference(x, index, value):
        return combined(ufunc, x if include_self else assigned(x, in_rows(index), neutral), in_rows(index), value)

    return Row(
        f"put_along_axis/{reduce}{'' if include_self else '_alone'}",
        lambda x, index, value: paddle.put_along_axis(x, index, value, 1, reduce, include_self),
        reference,
        [distinct(3, 4), COLUMNS, distinct(3, 3)],
        dtypes=dtypes,
    )


def padding_row(mode, numpy_mode):
    return Row(
        f"pad/mode_{mode}",
        lambda x: F.pad(x, [1, 2, 2, 0], mode),
        lambda x: np.pad(x, [(0, 0), (0, 0), (2, 0), (1, 2)], numpy_mode),
        [uniform(2, 2, 3, 4)],
        dtypes=ALL,
        empty=[(0, 2, 3, 4)],
    )


def unary_row(name, call, reference, shape, empty=None):
    return Row(name, call, reference, [uniform(*shape)], dtypes=ALL, empty=empty and [empty])


READS = [
    Row("gather", paddle.gather, lambda x, i: x[i], [uniform(5, 3), REPEATED], dtypes=ALL, empty=[(5, 0), (4,)]),
    Row("gather/scalar", lambda x, i: x.gather(i, 1), lambda x, i: x[:, i], [uniform(2, 3), fixed(1)]),
    Row("gather/elements", lambda x, i: x.gather(1, i), lambda x, i: x[in_rows(i)], [uniform(5, 4), COLUMNS]),
    Row(
        "index_select",
        lambda x, i: paddle.index_select(x, i, 1),
        lambda x, i: x[:, i],
        [uniform(2, 4, 2, 3), integers(6, high=4, dtype="int32")],
        dtypes=ALL,
        empty=[(2, 4, 2, 3), (0,)],
    ),
    Row(
        "gather_nd",
        paddle.gather_nd,
        lambda x, i: x[i[..., 0], i[..., 1]],
        [uniform(3, 4, 2), integers(2, 5, 2, low=-3, high=3)],
        dtypes=ALL,
        empty=[(3, 4, 2), (0, 5, 2)],
    ),
    Row(
        "take_along_axis",
        lambda x, i: paddle.take_along_axis(x, i, 1),
        lambda x, i: np.take_along_axis(x, i, 1),
        [uniform(3, 4, 1), integers(1, 5, 2, high=4)],
        dtypes=ALL,
        empty=[(3, 4, 1), (1, 0, 2)],
    ),
    Row("index_sample", paddle.index_sample, lambda x, i: x[in_rows(i)], [uniform(3, 4), COLUMNS]),
    Row(
        "take",
        lambda x, i: paddle.take(x, i, "wrap"),
        lambda x, i: np.take(x, i, mode="wrap"),
        [uniform(3, 4), integers(2, 3, low=-30, high=30)],
    ),
    Row("masked_select", paddle.masked_select, lambda x, m: x[:, m].ravel(), [uniform(2, 3, 4), PATTERN], dtypes=ALL),
    unary_row("getitem/basic", lambda x: x[-1, None, ::-2, 1:], lambda x: x[-1, None, ::-2, 1:], (2, 5, 3), (2, 0, 3)),
    Row("getitem/mask", lambda x, m: x[:, m], lambda x, m: x[:, m], [uniform(2, 3, 4), PATTERN], dtypes=ALL),
    Row("getitem/apart", lambda x, i: x[i, 1:, i], lambda x, i: x[i, 1:, i], [uniform(3, 3, 4), REPEATED]),
    Row(
        "embedding",
        lambda ids, weight: F.embedding(ids, weight, padding_idx=-3),
        lambda ids, weight: weight[ids] * (ids != 1)[..., None],
        [integers(3, 5, high=4), uniform(4, 3)],
        empty=[(0, 5), (4, 3)],
    ),
    Row("one_hot", lambda i: F.one_hot(i, 5), lambda i: np.eye(5)[i], [integers(2, 3, high=5)], dtypes=["float32"]),
    Row(
        "sequence_mask",
        F.sequence_mask,
        lambda lengths: (np.arange(3) < lengths[:, None]).astype("int64"),
        [fixed([1, 3, 0])],
        dtypes=["int64"],
    ),
]

WRITES = [
    Row("scatter", paddle.scatter, assigned, [uniform(5, 3), REPEATED, uniform(4, 3)], dtypes=ALL),
    Row(
        "scatter/sum",
        lambda x, i, v: paddle.scatter(x, i, v, overwrite=False),
        lambda x, i, v: combined(np.add, assigned(x, i, 0), i, v),
        [uniform(5, 3), REPEATED, uniform(4, 3)],
        dtypes=NUMBERS,
    ),
    Row(
        "scatter_add",
        lambda x, i, v: x.scatter_add(1, i, v),
        lambda x, i, v: combined(np.add, x, in_rows(i), v[:3, :3]),
        [uniform(4, 4), COLUMNS, uniform(4, 5)],
    ),
    Row(
        "scatter_nd_add",
        paddle.scatter_nd_add,
        lambda x, i, v: combined(np.add, x, (i[:, 0], i[:, 1]), v),
        [uniform(2, 2, 3), integers(6, 2, high=2), uniform(6, 3)],
        dtypes=NUMBERS,
        empty=[(2, 2, 3), (0, 2), (0, 3)],
    ),
    Row(
        "scatter_nd",
        lambda i, v: paddle.scatter_nd(i, v, [3]),
        lambda i, v: combined(np.add, np.zeros(3, v.dtype), i[:, 0], v),
        [integers(6, 1, high=3), uniform(6)],
    ),
    Row(
        "index_add",
        lambda x, i, v: paddle.index_add(x, i, 1, v, alpha=2),
        lambda x, i, v: combined(np.add, x, np.s_[:, i], 2 * v),
        [uniform(2, 4, 3), REPEATED, uniform(2, 4, 3)],
        dtypes=NUMBERS,
    ),
    Row(
        "index_fill",
        lambda x, i, v: paddle.index_fill(x, i, 1, v),
        lambda x, i, v: assigned(x, np.s_[:, i], v),
        [uniform(2, 5), REPEATED, uniform()],
    ),
    Row(
        "index_put",
        lambda x, i, v: paddle.index_put(x, (i, i), v, accumulate=True),
        lambda x, i, v: combined(np.add, x, (i, i), v),
        [uniform(3, 4, 2), REPEATED, uniform(2)],
    ),
    Row(
        "put_along_axis",
        lambda x, i, v: paddle.put_along_axis(x, i, v, 1),
        lambda x, i, v: assigned(x, in_rows(i), v),
        [uniform(3, 4), COLUMNS, uniform(3, 3)],
        dtypes=ALL,
    ),
    reduction_row("add", np.add, 0, True, NUMBERS),
    reduction_row("mul", np.multiply, 1, True, INEXACT),
    reduction_row("mul", np.multiply, 1, False, FLOATS),
    reduction_row("amax", np.maximum, -np.inf, True, REALS),
    reduction_row("amin", np.minimum, np.inf, False, FLOATS),
    Row(
        "put_along_axis/mul_by_zeros",
        lambda x, i, v: paddle.put_along_axis(x, i, v, 0, "mul"),
        lambda x, i, v: combined(np.multiply, x, i, v),
        [uniform(2), fixed([0, 0, 1, 1, 1]), fixed([0, 1.5, 0, 2, 0], follows_dtype=True)],
        order=2,
    ),
    Row(
        "put_along_axis/mean",
        lambda x, i, v: paddle.put_along_axis(x, i, v, 1, "mean"),
        lambda x, i, v: combined(np.add, x, in_rows(i), v) / combined(np.add, np.ones(x.shape), in_rows(i), 1),
        [uniform(3, 4), COLUMNS, uniform(3, 3)],
    ),
    Row(
        "masked_fill",
        paddle.masked_fill,
        lambda x, m, v: np.where(m, v, x),
        [uniform(2, 3, 4), mask(3, 1), uniform()],
        dtypes=ALL,
    ),
    Row("where", paddle.where, np.where, [mask(3, 4), uniform(3, 4), uniform(4)], dtypes=ALL, any_shape=True),
    Row(
        "setitem/basic",
        lambda x, v: written(x, np.s_[1, ::-2], v),
        lambda x, v: assigned(x, np.s_[1, ::-2], v),
        [uniform(2, 5, 3), uniform(3)],
        dtypes=ALL,
    ),
    Row("setitem/mask", written, assigned, [uniform(3, 4, 2), PATTERN, uniform(5, 2)], dtypes=ALL),
    Row("setitem/mask_fill", written, assigned, [uniform(3, 4, 2), PATTERN, uniform()], dtypes=ALL),
    Row(
        "setitem/indices",
        lambda x, i, v: written(x, np.s_[1:, i, i], v),
        lambda x, i, v: assigned(x, np.s_[1:, i, i], v),
        [uniform(3, 3, 4), REPEATED, uniform(2, 4)],
        dtypes=ALL,
    ),
]

PATTERNS = [
    unary_row("roll", lambda x: x.roll([1, -6], [0, -1]), lambda x: np.roll(x, [1, -6], [0, -1]), (3, 4), (0, 4)),
    Row("roll/flat", lambda x: x.roll(5), lambda x: np.roll(x, 5), [uniform(3, 4)], any_shape=True),
    unary_row("repeat_interleave", lambda x: x.repeat_interleave(2, 1), lambda x: x.repeat(2, 1), (3, 4), (3, 0)),
    Row(
        "repeat_interleave/counts",
        lambda x, counts: x.repeat_interleave(counts, 0),
        lambda x, counts: x.repeat(counts, 0),
        [uniform(3, 2), fixed([2, 0, 3])],
    ),
    unary_row("tril", lambda x: x.tril(-1), lambda x: np.tril(x, -1), (2, 3, 4), (2, 0, 4)),
    unary_row("triu", lambda x: x.triu(1), lambda x: np.triu(x, 1), (2, 4, 3), (0, 4, 3)),
    unary_row("diagonal", lambda x: x.diagonal(-1, 2, 0), lambda x: x.diagonal(-1, 2, 0), (3, 2, 5), (0, 2, 5)),
    unary_row("diag/vector", lambda x: x.diag(-2), lambda x: np.diag(x, -2), (3,), (0,)),
    unary_row("diag/matrix", lambda x: x.diag(1), lambda x: np.diag(x, 1), (3, 4)),
    unary_row("diagflat", lambda x: x.diagflat(1), lambda x: np.diagflat(x, 1), (2, 2)),
    Row("diag_embed", lambda x: x.diag_embed(0, 0, 2), lambda x: np.where(np.eye(3)[:, None], x, 0), [uniform(2, 3)]),
    Row("trace", lambda x: x.trace(1), lambda x: x.trace(1), [uniform(3, 4, 2)]),
    Row("eye", lambda x: x + paddle.eye(*x.shape, dtype=x.dtype), lambda x: x + np.eye(3, 4), [uniform(3, 4)]),
    padding_row("constant", "constant"),
    padding_row("reflect", "reflect"),
    padding_row("replicate", "edge"),
    padding_row("circular", "wrap"),
]

ROWS = READS + WRITES + PATTERNS
