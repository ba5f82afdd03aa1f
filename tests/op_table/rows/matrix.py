import numpy as np
import scipy.special

import sampan as paddle
import sampan.nn.functional as F
from op_table import INEXACT, NUMBERS, Row, distinct, fixed, integers, uniform


def swapped(x):
    return np.swapaxes(x, -1, -2)


def product(name, x_shape, y_shape, transpose_x=False, transpose_y=False, **options):
    return Row(
        f"matmul/{name}",
        lambda x, y: paddle.matmul(x, y, transpose_x, transpose_y),
        lambda x, y: (swapped(x) if transpose_x else x) @ (swapped(y) if transpose_y else y),
        [uniform(*x_shape), uniform(*y_shape)],
        dtypes=NUMBERS,
        **options,
    )


def norm(name, p, axis, keepdim=False):
    return Row(
        f"norm/{name}",
        lambda x: paddle.norm(x, p, axis, keepdim),
        lambda x: np.linalg.norm(x, p, axis, keepdim),
        [distinct(3, 4, 5)],
        order=0 if p == 0 else 3,
    )


def normalized(x, axes=-1, centred=True):
    deviation = x - x.mean(axes, keepdims=True) if centred else x
    return deviation / np.sqrt((deviation**2).mean(axes, keepdims=True) + 1e-5)


def attention(query, key, value, mask=0.0, causal=False, scale=None):
    key, value = (np.repeat(x, query.shape[2] // key.shape[2], 2) for x in (key, value))
    scores = np.einsum("bqhd,bkhd->bhqk", query, key) * (scale or query.shape[3] ** -0.5) + mask
    if causal:
        scores = np.where(np.tri(*scores.shape[2:], dtype=bool), scores, -np.inf)
    return np.einsum("bhqk,bkhd->bqhd", scipy.special.softmax(scores, -1), value)


def log_softmax(x, axis=-1):
    return scipy.special.log_softmax(x - x.max(axis, keepdims=True), axis) if x.size else x


def picked(x, labels, axis=-1):
    found = np.take_along_axis(x, np.expand_dims(np.maximum(labels, 0), axis), axis).squeeze(axis)
    return np.where(labels >= 0, found, 0)


def smoothed_loss(x, labels, weight):
    x, labels = x[labels != 2], labels[labels != 2]
    targets = np.eye(x.shape[-1])[labels] * 0.8 + 0.2 / x.shape[-1]
    return np.average(-(targets * log_softmax(x)).sum(-1), weights=targets @ weight)


LABELS = fixed([2, 0, 4, 2, 1, 3])
SOME_IGNORED = fixed([2, -100, 4, 2, -100, 3])
CLASS_WEIGHTS = uniform(5, low=0.5)
SEEN = np.arange(35).reshape(5, 7) % 3 != 1

ROWS = [
    product("matrices", (7, 19), (19, 21), empty=[(3, 0), (0, 4)]),
    product("transpose_x", (19, 7), (19, 21), transpose_x=True, empty=[(3, 0), (3, 4)]),
    product("transpose_y", (2, 7, 5), (9, 5), transpose_y=True, empty=[(0, 7, 5), (9, 5)]),
    product("transpose_both", (2, 5, 7), (2, 9, 5), transpose_x=True, transpose_y=True),
    product("broadcast", (2, 1, 3, 4), (3, 4, 5)),
    product("shared_right", (2, 3, 1, 4), (2, 1, 4, 5)),
    product("vectors", (37,), (37,), empty=[(0,), (0,)]),
    product("vector_left", (5,), (2, 5, 3)),
    product("vector_right", (2, 3, 5), (5,)),
    Row("mm", paddle.mm, np.matmul, [uniform(3, 4), uniform(4, 5)]),
    Row("bmm", paddle.bmm, np.matmul, [uniform(2, 3, 4), uniform(2, 4, 5)]),
    Row("mv", paddle.mv, np.matmul, [uniform(3, 4), uniform(4)]),
    Row("dot", paddle.dot, np.dot, [uniform(9), uniform(9)], dtypes=NUMBERS),
    Row("dot/rows", paddle.dot, lambda x, y: (x * y).sum(1), [uniform(3, 9), uniform(3, 9)], dtypes=INEXACT),
    Row("outer", paddle.outer, np.outer, [uniform(2, 3), uniform(4)], dtypes=NUMBERS),
    Row("inner", paddle.inner, np.inner, [uniform(2, 3, 4), uniform(5, 2, 4)]),
    Row("t", paddle.t, np.transpose, [uniform(3, 4)], dtypes=NUMBERS),
    Row(
        "addmm",
        lambda c, x, y: paddle.addmm(c, x, y, 0.5, 2.0),
        lambda c, x, y: 0.5 * c + 2 * x @ y,
        [uniform(5), uniform(3, 4), uniform(4, 5)],
    ),
    Row("baddbmm", paddle.baddbmm, lambda c, x, y: c + x @ y, [uniform(3, 5), uniform(2, 3, 4), uniform(2, 4, 5)]),
    Row(
        "linear",
        F.linear,
        lambda x, w, b: x @ w + b,
        [uniform(2, 7, 5), uniform(5, 19), uniform(19)],
        dtypes=INEXACT,
        empty=[(2, 0), (0, 3), (3,)],
    ),
    Row("linear/vector", F.linear, lambda x, w, b: x @ w + b, [uniform(5), uniform(5, 1), uniform(1)]),
    Row("linear/no_bias", F.linear, np.matmul, [uniform(7, 5), uniform(5, 3)]),
    Row(
        "bilinear",
        F.bilinear,
        lambda x, y, w, b: np.einsum("ni,kij,nj->nk", x, w, y) + b,
        [uniform(3, 4), uniform(3, 5), uniform(2, 4, 5), uniform(1, 2)],
        tolerance=2,
    ),
    Row("norm", paddle.norm, np.linalg.norm, [distinct(3, 5)], dtypes=INEXACT, empty=[(0, 5)]),
    norm("0", 0, 1),
    norm("1", 1, -1, keepdim=True),
    norm("3", 3, 0),
    norm("inf", np.inf, 1),
    norm("-inf", -np.inf, 2),
    norm("frobenius", "fro", (1, 2)),
    norm("spectral", 2, (2, 0), keepdim=True),
    norm("columns", 1, (2, 0)),
    norm("rows", -np.inf, (0, 1), keepdim=True),
    Row(
        "vector_norm",
        lambda x: paddle.linalg.vector_norm(x, -1.5, [0, 2]),
        lambda x: (x**-1.5).sum((0, 2)) ** (-1 / 1.5),
        [uniform(2, 3, 4, low=0.5)],
        tolerance=2,
    ),
    Row("dist", paddle.dist, lambda x, y: np.linalg.norm(x - y), [uniform(3, 4), uniform(4)]),
    Row(
        "normalize", F.normalize, lambda x: x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12), [uniform(3, 5, 2)]
    ),
    Row("softmax", F.softmax, lambda x: np.exp(log_softmax(x)), [uniform(3, 37)], empty=[(3, 0)]),
    Row("softmax/axis", lambda x: F.softmax(x, 1), lambda x: np.exp(log_softmax(x, 1)), [uniform(2, 5, 3, 7)]),
    Row("log_softmax", F.log_softmax, log_softmax, [uniform(3, 37)], empty=[(0, 3)]),
    Row("log_softmax/axis", lambda x: F.log_softmax(x, 0), lambda x: log_softmax(x, 0), [uniform(5, 19)]),
    Row(
        "layer_norm",
        lambda x, w, b: F.layer_norm(x, 19, w, b),
        lambda x, w, b: normalized(x) * w + b,
        [uniform(2, 3, 19), uniform(19), uniform(19)],
        empty=[(0, 3, 19), (19,), (19,)],
    ),
    Row(
        "layer_norm/two_axes",
        lambda x, b: F.layer_norm(x, [3, 4], bias=b),
        lambda x, b: normalized(x, (1, 2)) + b.reshape(3, 4),
        [uniform(2, 3, 4), uniform(12)],
    ),
    Row(
        "rms_norm",
        lambda x, w: F.rms_norm(x, [19], w)[0],
        lambda x, w: normalized(x, centred=False) * w,
        [uniform(3, 19), uniform(19)],
    ),
    Row(
        "attention",
        F.scaled_dot_product_attention,
        attention,
        [uniform(2, 5, 2, 4), uniform(2, 7, 2, 4), uniform(2, 7, 2, 3)],
        empty=[(2, 0, 2, 4), (2, 7, 2, 4), (2, 7, 2, 3)],
    ),
    Row(
        "attention/causal_grouped",
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.3),
        lambda q, k, v: attention(q, k, v, causal=True, scale=0.3),
        [uniform(2, 9, 4, 3), uniform(2, 9, 2, 3), uniform(2, 9, 2, 3)],
    ),
    Row(
        "attention/learned_mask",
        F.scaled_dot_product_attention,
        attention,
        [uniform(2, 5, 2, 4), uniform(2, 7, 2, 4), uniform(2, 7, 2, 4), uniform(2, 1, 5, 7)],
    ),
    Row(
        "attention/boolean_mask",
        F.scaled_dot_product_attention,
        lambda q, k, v, seen: attention(q, k, v, np.where(seen, 0, -np.inf)),
        [uniform(2, 5, 2, 4), uniform(2, 7, 1, 4), uniform(2, 7, 1, 4), fixed(SEEN)],
    ),
    Row(
        "cross_entropy", F.cross_entropy, lambda x, y: -picked(log_softmax(x), y).mean(), [uniform(6, 21), SOME_IGNORED]
    ),
    Row(
        "cross_entropy/axis",
        lambda x, y: F.cross_entropy(x, y, reduction="none", axis=1),
        lambda x, y: -np.take_along_axis(log_softmax(x, 1), y, 1),
        [uniform(2, 5, 3), integers(2, 1, 3, high=5, dtype="int32")],
        empty=[(0, 5, 3), (0, 1, 3)],
    ),
    Row(
        "cross_entropy/ignore_index",
        lambda x, y: F.cross_entropy(x, y, ignore_index=2),
        lambda x, y: -picked(log_softmax(x), y)[y != 2].mean(),
        [uniform(6, 5), LABELS],
    ),
    Row(
        "cross_entropy/weight",
        F.cross_entropy,
        lambda x, y, w: np.average(-picked(log_softmax(x), y), weights=w[np.maximum(y, 0)] * (y >= 0)),
        [uniform(6, 5), SOME_IGNORED, CLASS_WEIGHTS],
        tolerance=2,
    ),
    Row(
        "cross_entropy/smoothing",
        lambda x, y, w: F.cross_entropy(x, y, w, ignore_index=2, label_smoothing=0.2),
        smoothed_loss,
        [uniform(6, 5), LABELS, CLASS_WEIGHTS],
        tolerance=2,
    ),
    Row(
        "cross_entropy/soft",
        lambda x, y, w: F.cross_entropy(x, y, w, reduction="sum", soft_label=True, label_smoothing=0.5),
        lambda x, y, w: -((y / 2 + 0.1) * log_softmax(x)).sum(-1) @ ((y / 2 + 0.1) @ w),
        [uniform(6, 5), uniform(6, 5, low=0.1, high=0.3), CLASS_WEIGHTS],
        tolerance=2,
    ),
    Row(
        "cross_entropy/probabilities",
        lambda x, y: F.cross_entropy(x, y, use_softmax=False),
        lambda x, y: -picked(np.log(x), y).mean(),
        [uniform(6, 5, low=0.3, high=0.9), SOME_IGNORED],
    ),
    Row(
        "softmax_with_cross_entropy",
        lambda x, y: F.softmax_with_cross_entropy(x, y, return_softmax=True),
        lambda x, y: (-np.take_along_axis(log_softmax(x), y, 1), np.exp(log_softmax(x))),
        [uniform(6, 5), integers(6, 1, high=5)],
    ),
    Row("nll_loss", F.nll_loss, lambda x, y: -picked(x, y).sum() / 4, [uniform(6, 5, high=0), SOME_IGNORED]),
    Row(
        "nll_loss/weight",
        lambda x, y, w: F.nll_loss(x, y, w, reduction="none"),
        lambda x, y, w: -picked(x, y, 1) * w[y],
        [uniform(2, 5, 3), integers(2, 3, high=5), CLASS_WEIGHTS],
    ),
]
