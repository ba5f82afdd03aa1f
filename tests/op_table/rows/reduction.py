import numpy as np
from scipy import special

import sampan as paddle
from op_table import ALL, FLOATS, INEXACT, NUMBERS, REALS, WIDE_FLOATS, Row, distinct, fixed, uniform

# Each names the axes, whether they are kept, and the input's shape.
PATTERNS = {
    "all": (None, False, (3, 4, 5)),
    "last": (-1, False, (3, 37)),
    "first": (0, True, (5, 19)),
    "middle": (1, False, (2, 3, 4, 5)),
    "outer": ((0, 2, 3), True, (2, 3, 4, 5)),
    "image": ((2, 3), False, (2, 3, 4, 5)),
}


def reductions(name, reference, dtypes=FLOATS, values=uniform, takes_empty=False, patterns=PATTERNS, **options):
    function = getattr(paddle, name)
    return [
        Row(
            f"{name}/{label}",
            lambda x, axis=axis, keep=keep: function(x, axis=axis, keepdim=keep),
            lambda x, axis=axis, keep=keep: reference(x, axis=axis, keepdims=keep),
            [values(*shape)],
            dtypes=dtypes,
            any_shape=takes_empty and axis is None,
            empty=[(0, *shape[1:])] if takes_empty or label in ("last", "image") else None,
            **options,
        )
        for label, (axis, keep, shape) in PATTERNS.items()
        if label in patterns
    ]


def near_one(*shape):
    return uniform(*shape, low=0.7, high=1.3)


def sample(statistic):
    return lambda x, **options: statistic(x, ddof=1, **options)


WITH_NAN = fixed([[1.0, np.nan, 3.0], [4.0, 5.0, -6.0]], follows_dtype=True)
WITH_ZEROS = fixed([[2.0, 0.0, 3.0], [0.0, 0.0, 5.0], [1.0, 2.0, 3.0]], follows_dtype=True)
EXTREME = fixed([[-np.inf, -np.inf], [1000.0, 1000.0], [np.inf, 0.0], [-1000.0, -np.inf]], follows_dtype=True)

ROWS = [
    *reductions("sum", np.sum, ALL, takes_empty=True),
    *reductions("mean", np.mean, INEXACT),
    *reductions("prod", np.prod, INEXACT + ("int64",), near_one, patterns=("first", "middle", "image")),
    *reductions("max", np.max, REALS, distinct),
    *reductions("min", np.min, REALS, distinct),
    *reductions("amax", np.max, REALS, distinct, patterns=("all", "middle")),
    *reductions("amin", np.min, REALS, distinct, patterns=("all", "middle")),
    *reductions("all", np.all, ALL, takes_empty=True, patterns=("all", "middle"), order=0),
    *reductions("any", np.any, ALL, takes_empty=True, patterns=("all", "middle"), order=0),
    *reductions("count_nonzero", np.count_nonzero, ALL, takes_empty=True, patterns=("all", "middle"), order=0),
    *reductions("logsumexp", special.logsumexp, patterns=("all", "first", "middle")),
    *reductions("var", sample(np.var), INEXACT),
    *reductions("std", sample(np.std), patterns=("all", "last")),
    Row("sum/long", lambda x: x.sum(), np.sum, [uniform(300_001, low=0, high=0.2)], order=0),
    Row("sum/tall", lambda x: x.sum(0), lambda x: x.sum(0), [uniform(20_001, 19, low=0)], order=0),
    Row("sum/wide", lambda x: x.sum(1), lambda x: x.sum(1), [uniform(3, 70_001, low=0, high=0.2)], order=0),
    Row("max/long", lambda x: x.max(), np.max, [uniform(300_001)], dtypes=REALS, order=0),
    Row("mean/0-d", lambda x: x.mean(0), np.mean, [uniform()]),
    Row("prod/zeros", lambda x: x.prod(1), lambda x: x.prod(1), [WITH_ZEROS], dtypes=NUMBERS),
    Row("var/biased", lambda x: x.var(1, unbiased=False), lambda x: x.var(1), [uniform(3, 7)]),
    Row("var/offset", paddle.var, sample(np.var), [uniform(99, low=1000, high=1002)], dtypes=WIDE_FLOATS, order=0),
    Row("max/nan", lambda x: x.max(1), lambda x: x.max(1), [WITH_NAN], order=0),
    Row("min/nan", lambda x: x.min(0), lambda x: x.min(0), [WITH_NAN], order=0),
    Row("nansum", lambda x: x.nansum(1), lambda x: np.nansum(x, 1), [WITH_NAN]),
    Row("nanmean", lambda x: x.nanmean(1), lambda x: np.nanmean(x, 1), [WITH_NAN]),
    Row("logsumexp/extreme", lambda x: x.logsumexp(1), lambda x: np.logaddexp(*x.T), [EXTREME], order=0),
]
