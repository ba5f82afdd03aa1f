import numpy as np
from scipy import integrate, spatial, special

import sampan as paddle
from op_table import INEXACT, NUMBERS, REALS, WIDE_FLOATS, Row, distinct, fixed, integers, uniform

WITH_NAN = fixed([[1.0, np.nan, 3.0, -1, 0.5], [4.0, 5.0, -6.0, 2, np.nan], [0, 1, 2, 4, 3]], follows_dtype=True)
REPEATING = fixed([[2, 0, 2, 1, 1], [3, 3, 0, 3, 1]], follows_dtype=True)
POINTS = fixed([[0, 1], [0.5, 2], [2, 0.25], [1.5, 1.75], [0.25, 0.75]], follows_dtype=True)


def ranked(x, rank):
    order = np.argsort(x, 1, kind="stable")
    return np.sort(x, 1)[:, rank], order[:, rank]


def lower_median(x):
    indices = np.where(np.isnan(x).any(1), np.isnan(x).argmax(1), ranked(x, (x.shape[1] - 1) // 2)[1])
    return x[np.arange(len(x)), indices], indices


def most_frequent(x):
    counts = np.maximum((x[:, :, None] == x[:, None]).sum(2), 1)
    indices = np.lexsort((-np.indices(x.shape)[1], x, -counts))[:, 0]
    return x[np.arange(len(x)), indices], indices


def runs(x):
    starts = np.append(True, x.ravel()[1:] != x.ravel()[:-1])
    return x.ravel()[starts], starts.cumsum() - 1, np.bincount(starts.cumsum() - 1)


def running(accumulate):
    def reference(x):
        values = accumulate(x, 1)
        positions = np.arange(x.shape[1]).reshape(-1, *[1] * (x.ndim - 2))
        return values, np.maximum.accumulate(np.where((x == values) | np.isnan(x), positions, 0), 1)

    return reference


def quantile_row(method, q, axis):
    return Row(
        f"quantile/{method}",
        lambda x: x.quantile(q, axis, interpolation=method),
        lambda x: np.quantile(x, q, axis, method=method),
        [distinct(3, 4, 5)],
    )


def cdist_row(name, p, rows, **options):
    return Row(
        f"cdist/{name}",
        lambda x, y: paddle.cdist(x, y, p),
        lambda x, y: np.linalg.norm(x[..., None, :] - y, p, -1),
        [uniform(2, rows, 5), uniform(4, 5)],
        **options,
    )


def renormed(x):
    return x * np.minimum(1, 3 / np.sqrt((x * x).sum((0, 2), keepdims=True)))


ROWS = [
    Row(
        "median",
        lambda x: x.median(1),
        lambda x: np.median(x, 1),
        [distinct(3, 6, 2)],
        dtypes=WIDE_FLOATS,
        empty=[(0, 6, 2)],
    ),
    Row("median/all", paddle.median, np.median, [distinct(7, 11)], dtypes=WIDE_FLOATS),
    Row("median/min", lambda x: x.median(1, mode="min"), lower_median, [distinct(3, 6)], dtypes=REALS),
    Row("median/nan", lambda x: x.median(1), lambda x: np.median(x, 1), [WITH_NAN], dtypes=WIDE_FLOATS, order=0),
    Row("nanmedian", lambda x: x.nanmedian(1), lambda x: np.nanmedian(x, 1), [WITH_NAN]),
    Row("kthvalue", lambda x: x.kthvalue(9), lambda x: ranked(x, 8), [distinct(3, 40)], dtypes=REALS, empty=[(0, 40)]),
    Row("mode", paddle.mode, most_frequent, [REPEATING], dtypes=REALS, order=0),
    Row("mode/distinct", paddle.mode, most_frequent, [distinct(3, 5)]),
    quantile_row("linear", [0.1, 0.5, 0.77, 1], 1),
    quantile_row("lower", 0.4, None),
    quantile_row("higher", 0.4, (0, 2)),
    quantile_row("nearest", [0.3, 0.9], -1),
    quantile_row("midpoint", 0.3, 0),
    Row("nanquantile", lambda x: x.nanquantile(0.3, 1), lambda x: np.nanquantile(x, 0.3, 1), [WITH_NAN]),
    Row("msort", paddle.msort, lambda x: np.sort(x, 0), [distinct(4, 3)], dtypes=REALS),
    Row(
        "cummax",
        lambda x: x.cummax(1),
        running(np.maximum.accumulate),
        [distinct(2, 7, 3)],
        dtypes=REALS,
        empty=[(2, 0, 3)],
    ),
    Row("cummin", lambda x: x.cummin(1), running(np.minimum.accumulate), [distinct(3, 9)], dtypes=REALS),
    Row(
        "logcumsumexp",
        lambda x: x.logcumsumexp(1),
        lambda x: np.logaddexp.accumulate(x, 1),
        [uniform(2, 6, 3)],
        empty=[(2, 0, 3)],
    ),
    Row("softmax/default", paddle.softmax, lambda x: special.softmax(x, 0), [uniform(3, 4, 5)]),
    Row("bincount", paddle.bincount, np.bincount, [integers(30, high=9)], dtypes=["int64"], empty=[(0,)]),
    Row(
        "bincount/weights",
        lambda x, w: x.bincount(w, 12),
        lambda x, w: np.bincount(x, w, 12),
        [integers(30, high=9), uniform(30)],
    ),
    Row("histogram", lambda x: x.histogram(7), lambda x: np.histogram(x, 7)[0], [uniform(5, 9)], dtypes=WIDE_FLOATS),
    Row(
        "histogram/density",
        lambda x, w: x.histogram(5, -1, 1.5, w, True),
        lambda x, w: np.histogram(x, 5, (-1, 1.5), True, w)[0],
        [uniform(40, differentiable=False), uniform(40, low=0.5)],
        dtypes=["float32"],
    ),
    Row(
        "histogramdd",
        lambda w: paddle.histogramdd(
            paddle.to_tensor(POINTS.draw(None, None), w.dtype), [2, 3], density=True, weights=w
        )[0],
        lambda w: np.histogramdd(POINTS.draw(None, None), [2, 3], density=True, weights=w)[0],
        [uniform(5, low=0.5)],
        dtypes=WIDE_FLOATS,
    ),
    Row("isin", paddle.isin, np.isin, [REPEATING, fixed([3, 7, 0], follows_dtype=True)], dtypes=REALS),
    Row(
        "bucketize",
        lambda x, edges: x.bucketize(edges),
        lambda x, edges: np.searchsorted(edges, x),
        [REPEATING, fixed([0, 1, 3], follows_dtype=True)],
        dtypes=REALS,
    ),
    Row(
        "unique_consecutive",
        lambda x: x.unique_consecutive(True, True),
        runs,
        [REPEATING],
        dtypes=NUMBERS,
        order=0,
    ),
    Row(
        "diff",
        lambda x, y: x.diff(2, 0, y),
        lambda x, y: np.diff(x, 2, 0, y),
        [uniform(4, 3), uniform(1, 3)],
        dtypes=NUMBERS,
    ),
    Row(
        "trapezoid",
        lambda y, x: paddle.trapezoid(y, x, axis=0),
        lambda y, x: integrate.trapezoid(y, x, axis=0),
        [uniform(5, 3), uniform(5)],
        dtypes=INEXACT,
        tolerance=2,
    ),
    Row(
        "cumulative_trapezoid",
        lambda y: y.cumulative_trapezoid(dx=0.3),
        lambda y: integrate.cumulative_trapezoid(y, dx=0.3),
        [uniform(3, 5)],
        dtypes=INEXACT,
    ),
    cdist_row("direct", 2, 3),
    cdist_row("product", 2, 30, dtypes=WIDE_FLOATS),
    cdist_row("cubic", 3, 3),
    Row("pdist", paddle.pdist, spatial.distance.pdist, [uniform(5, 3)]),
    Row("renorm", lambda x: x.renorm(2, 1, 3), renormed, [uniform(2, 6, 3)], tolerance=2),
    Row(
        "reduce_as",
        paddle.reduce_as,
        lambda x, _: x.sum((0, 2))[:, None],
        [uniform(2, 3, 4), uniform(3, 1, differentiable=False)],
        dtypes=NUMBERS,
    ),
]
