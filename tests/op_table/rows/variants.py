"""Functions that restate another for some rank or spelling, and random ones under a fixed seed."""

import numpy as np
import scipy.special

import sampan as paddle
import sampan.nn.functional as F
from op_table import ALL, COMPLEX, INEXACT, NUMBERS, WIDE_FLOATS, Row, distinct, fixed, uniform
from op_table.rows.fourier import transform
from op_table.rows.linalg import regular
from op_table.rows.matrix import attention

OFFSETS = fixed(np.array([0, 3], "int32"))
HEADS = [uniform(3, 2, 4)] * 3


def alike(name, *arguments, shape=(2, 4, 2), reference=None, dtypes=ALL):
    """A function with the arguments of NumPy's."""
    reference = reference or getattr(np, name)
    call = getattr(paddle, name)
    return Row(
        name, lambda x: call(x, *arguments), lambda x: reference(x, *arguments), [uniform(*shape)], dtypes=dtypes
    )


def seeded(function):
    def call(*inputs):
        paddle.seed(3)
        return function(*inputs)

    return call


def random_row(name, function, reference, inputs):
    return Row(name, seeded(function), reference, inputs, dtypes=["float64"], captures=False)


def drawn(function, like, *values):
    """What the seeded function makes of tensors full of these values."""
    return seeded(function)(*(paddle.full(like.shape, value, "float64") for value in values)).numpy()


def dropout_row(name, shape):
    function = getattr(F, name)
    return random_row(name, function, lambda x: np.where(drawn(function, x, 1) > 0, 2 * x, 0), [uniform(*shape)])


def alpha_dropout_row(name):
    function, floor = getattr(F, name), -1.7580993408473766

    def reference(x):
        return (np.where(drawn(function, x, 1) > 0, x, floor) - floor / 2) / np.sqrt(0.5 + floor**2 / 4)

    return random_row(name, function, reference, [uniform(3, 4, 2)])


def unpool_row(rank):
    def reference(x, indices):
        result = np.zeros((1, 2, 2**rank), x.dtype)
        np.put_along_axis(result, indices.reshape(1, 2, 1), x.reshape(1, 2, 1), 2)
        return result.reshape(1, 2, *[2] * rank)

    name, shape = f"max_unpool{rank}d", (1, 2, *[1] * rank)
    inputs = [uniform(*shape), fixed(np.reshape([3, 1], shape))]
    return Row(name, lambda x, indices: getattr(F, name)(x, indices, 2), reference, inputs)


def one_sequence(query, key, value, *_):
    return attention(query[None], key[None], value[None])[0]


def sparse_attention(query, key, value, *_):
    mask = np.where([[1, 0, 1], [0, 1, 0], [1, 1, 0]], 0, -np.inf)
    return attention(*(x.swapaxes(1, 2) for x in (query, key, value)), mask).swapaxes(1, 2)


def through_experts(x, chances, routes):
    rows, places, weights, _ = F.moe_permute(x, None, routes, chances, 3, [2, 1, 2], 1)
    return F.moe_unpermute(rows, places, routes, weights, 3, 3, using_weighted_combine=True)[0]


def low_rank(name, reference):
    def call(x):
        u, s, v = getattr(paddle.linalg, name)(x, 2)
        return (u * s) @ v.conj().mT

    inputs = [regular(4, 2)]
    return Row(name, seeded(call), reference, inputs, dtypes=["float64", "complex128"], tolerance=4, captures=False)


def with_diagonal(x, y):
    np.fill_diagonal(x, y)
    return x


ROWS = [
    *(alike(f"atleast_{rank}d", shape=(3,)) for rank in (1, 2, 3)),
    alike("vsplit", 2),
    alike("dsplit", 2),
    alike("ravel"),
    alike("positive", dtypes=NUMBERS),
    alike("matrix_transpose"),
    alike("nan_to_num", 1, 2, 3, reference=lambda x, *fills: np.nan_to_num(x, True, *fills), dtypes=WIDE_FLOATS),
    alike("split_with_sizes", [1, 3], 1, reference=lambda x, *_: np.split(x, [1], 1)),
    alike("view_as_complex", reference=lambda x: x.copy().view(np.result_type(x, 1j))[..., 0], dtypes=WIDE_FLOATS),
    alike("view_as_real", reference=lambda x: np.stack([x.real, x.imag], -1), dtypes=COMPLEX),
    Row("view_as", lambda x: x.clone().view_as(x.T), lambda x: x.reshape(3, 2), [uniform(2, 3)], dtypes=ALL),
    Row("cast/function", lambda x: paddle.cast(paddle.cast(x, "complex128"), x.dtype), np.copy, [uniform(3, 4)]),
    Row("increment", lambda x: paddle.increment(x.clone(), 2), lambda x: x + 2, [uniform(1)]),
    Row(
        "fill_diagonal_tensor", paddle.fill_diagonal_tensor, with_diagonal, [uniform(3, 4), uniform(3)], dtypes=INEXACT
    ),
    Row(
        "scatter_reduce",
        lambda x, index, values: paddle.scatter_reduce(x, 0, index, values, "sum"),
        lambda x, index, values: (np.add.at(x, index, values), x)[1],
        [uniform(3), fixed([2, 0, 2]), uniform(3)],
        dtypes=INEXACT,
    ),
    transform("fftn", (2, 3, 4)),
    transform("ifft2", (2, 3, 4)),
    transform("rfft2", (2, 3, 4)),
    transform("hfft2", (2, 3, 4)),
    transform("irfftn", (2, 3, 4)),
    transform("ihfftn", (2, 3, 4)),
    low_rank("svd_lowrank", np.copy),
    low_rank("pca_lowrank", lambda x: x - x.mean(0)),
    Row(
        "zeropad2d",
        lambda x: F.zeropad2d(x, [1, 0, 0, 2]),
        lambda x: np.pad(x, [(0, 0), (0, 0), (0, 2), (1, 0)]),
        [uniform(1, 2, 2, 3)],
    ),
    Row("upsample", lambda x: F.upsample(x, [4, 6]), lambda x: x.repeat(2, 2).repeat(2, 3), [uniform(1, 2, 2, 3)]),
    Row("lp_pool1d", lambda x: F.lp_pool1d(x, 2, 2), lambda x: np.hypot(x[..., ::2], x[..., 1::2]), [uniform(1, 2, 4)]),
    Row(
        "fractional_max_pool3d",
        lambda x: F.fractional_max_pool3d(x, 2, random_u=0.1),
        lambda x: x.reshape(1, 1, 2, 2, 2, 2, 2, 2).max((3, 5, 7)),
        [distinct(1, 1, 4, 4, 4)],
    ),
    unpool_row(2),
    unpool_row(3),
    Row(
        "flash_attn_qkvpacked",
        lambda qkv: F.flash_attn_qkvpacked(qkv)[0],
        lambda qkv: attention(*np.moveaxis(qkv, 2, 0)),
        [uniform(1, 3, 3, 2, 4)],
    ),
    Row(
        "flash_attn_varlen_qkvpacked",
        lambda qkv, at: F.flash_attn_varlen_qkvpacked(qkv, at, at, 3, 3, 0.5)[0],
        lambda qkv, _: one_sequence(*np.moveaxis(qkv, 1, 0)),
        [uniform(3, 3, 2, 4), OFFSETS],
        captures=False,
    ),
    Row(
        "flash_attention_v3_varlen",
        lambda q, k, v, at: F.flash_attention_v3_varlen(q, k, v, at, at, 3, 3)[0],
        one_sequence,
        [*HEADS, OFFSETS],
        captures=False,
    ),
    Row(
        "sparse_attention",
        F.sparse_attention,
        sparse_attention,
        [*[uniform(1, 1, 3, 4)] * 3, fixed([[[0, 2, 3, 5]]]), fixed([[[0, 2, 1, 0, 1]]])],
        captures=False,
    ),
    Row(
        "moe_permute",
        through_experts,
        lambda x, chances, routes: x * np.where(routes >= 0, chances, 0).sum(1, keepdims=True),
        [uniform(3, 4), uniform(3, 2, low=0.2, high=0.8), fixed([[0, 2], [1, -1], [2, 0]])],
        captures=False,
    ),
    dropout_row("dropout", (3, 7)),
    dropout_row("dropout1d", (3, 4, 2)),
    dropout_row("dropout2d", (3, 4, 2, 2)),
    dropout_row("dropout3d", (3, 4, 2, 1, 2)),
    alpha_dropout_row("alpha_dropout"),
    alpha_dropout_row("feature_alpha_dropout"),
    random_row(
        "gumbel_softmax",
        F.gumbel_softmax,
        lambda x: scipy.special.softmax(x + np.log(drawn(F.gumbel_softmax, x, 0)), -1),
        [uniform(3, 5)],
    ),
    random_row(
        "normal",
        paddle.normal,
        lambda mean, std: mean + std * drawn(paddle.normal, mean, 0, 1),
        [uniform(7), uniform(7, low=0.2)],
    ),
    random_row(
        "log_normal",
        paddle.log_normal,
        lambda mean, std: np.exp(mean + std * drawn(paddle.normal, mean, 0, 1)),
        [uniform(7), uniform(7, low=0.2, high=1)],
    ),
]
