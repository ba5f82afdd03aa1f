import numpy as np

import sampan as paddle
from op_table import ALL, COMPLEX, INEXACT, WIDE_FLOATS, Row, uniform


def view(name, call, reference, shape=(2, 3, 4, 5), **options):
    """The input is also tried with its first axis empty, unless the row says otherwise."""
    options = {"empty": [(0, *shape[1:])], "dtypes": ALL} | options
    return Row(name, call, reference, [uniform(*shape)], **options)


def scaled_through_view(x, y):
    x = x * 1
    x.T.narrow(0, 1, 2).multiply_(y)
    return x


def scaled_through_view_reference(x, y):
    x.T[1:3] *= y
    return x


def view_after_write(x):
    x = x * 1
    flat = x.flatten()
    x.tanh_()
    return flat


ROWS = [
    view("reshape", lambda x: x.reshape([0, -1, 10]), lambda x: x.reshape(len(x), 6, 10)),
    view("reshape/loose", lambda x: x.reshape(-1, 4), lambda x: x.reshape(-1, 4)),
    view("view", lambda x: x.view([-1, 20]), lambda x: x.reshape(-1, 20)),
    view("flatten", lambda x: x.flatten(1, 2), lambda x: x.reshape(len(x), 12, 5)),
    view("flatten/all", paddle.flatten, np.ravel, any_shape=True),
    view("unflatten", lambda x: x.unflatten(2, [2, 2]), lambda x: x.reshape(len(x), 3, 2, 2, 5)),
    view("squeeze", paddle.squeeze, np.squeeze, (2, 1, 4, 1)),
    view("squeeze/axes", lambda x: x.squeeze([-1, 2]), lambda x: x.squeeze(-1), (2, 1, 4, 1)),
    view("unsqueeze", lambda x: x.unsqueeze([0, -1]), lambda x: x[None, ..., None], any_shape=True),
    view("transpose", lambda x: x.transpose([2, 0, 3, 1]), lambda x: x.transpose(2, 0, 3, 1)),
    view("transpose/swap", lambda x: x.transpose(1, -1), lambda x: x.swapaxes(1, -1)),
    view("transpose/reverse", lambda x: x.T.contiguous(), np.transpose, (37, 41), any_shape=True),
    view("permute", lambda x: x.permute(0, 2, 3, 1), lambda x: x.transpose(0, 2, 3, 1)),
    view("moveaxis", lambda x: x.moveaxis([0, 1], [-1, 0]), lambda x: np.moveaxis(x, [0, 1], [-1, 0])),
    view("slice", lambda x: paddle.slice(x, [1, 3], [1, -4], [99, -1]), lambda x: x[:, 1:, :, -4:-1]),
    view(
        "strided_slice",
        lambda x: paddle.strided_slice(x, [2, 3], [0, -1], [4, -9], [3, -2]),
        lambda x: x[:, :, ::3, ::-2],
    ),
    view("narrow", lambda x: x.narrow(2, -3, 2), lambda x: x[:, :, 1:3]),
    view("unbind", lambda x: x.unbind(1), lambda x: list(x.swapaxes(0, 1))),
    view("as_real", paddle.as_real, lambda x: np.stack([x.real, x.imag], -1), dtypes=COMPLEX),
    view("as_complex", paddle.as_complex, lambda x: x[..., 0] + 1j * x[..., 1], (3, 2), dtypes=WIDE_FLOATS),
    view("write/then_view", view_after_write, lambda x: np.tanh(x).ravel(), dtypes=WIDE_FLOATS),
    Row(
        "write/through_view",
        scaled_through_view,
        scaled_through_view_reference,
        [uniform(3, 4), uniform(3)],
        dtypes=INEXACT,
    ),
]
