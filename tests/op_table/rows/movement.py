import numpy as np

import sampan as paddle
from op_table import ALL, Row, uniform
from op_table.rows.view import view


def joining(name, call, reference, *shapes, **options):
    inputs = [uniform(*shape) for shape in shapes]
    return Row(name, lambda *parts: call(parts), lambda *parts: reference(parts), inputs, dtypes=ALL, **options)


ROWS = [
    joining("concat", paddle.concat, np.concatenate, (2, 5), (1, 5), (3, 5), empty=[(0, 5), (2, 5), (0, 5)]),
    joining(
        "concat/channels",
        lambda parts: paddle.concat(parts, 1),
        lambda parts: np.concatenate(parts, 1),
        (2, 3, 4, 5),
        (2, 9, 4, 5),
        empty=[(0, 3, 4, 5), (0, 9, 4, 5)],
    ),
    joining("concat/last", lambda x: paddle.concat(x, -1), lambda x: np.concatenate(x, -1), (7, 1), (7, 2)),
    joining("stack", paddle.stack, np.stack, (2, 5), (2, 5), any_shape=True),
    joining("stack/last", lambda x: paddle.stack(x, -1), lambda x: np.stack(x, -1), (2, 5), (2, 5), any_shape=True),
    joining("hstack", paddle.hstack, np.hstack, (2, 5), (2, 1)),
    joining("vstack", paddle.vstack, np.vstack, (5,), (2, 5)),
    joining("broadcast_tensors", paddle.broadcast_tensors, lambda x: np.broadcast_arrays(*x), (2, 1, 4), (3, 1)),
    view("split", lambda x: x.split(2, 2), lambda x: np.split(x, 2, 2)),
    view("split/sizes", lambda x: x.split([1, -1, 0, 2], -1), lambda x: np.split(x, [1, 3, 3], -1)),
    view("split/one_used", lambda x: x.split(3, 1)[1], lambda x: x[:, 1:2]),
    view("chunk", lambda x: x.chunk(3, 1), lambda x: np.split(x, 3, 1)),
    view("tensor_split", lambda x: x.tensor_split(3, 3), lambda x: np.array_split(x, 3, 3)),
    view("tensor_split/indices", lambda x: x.tensor_split([1, -1], 2), lambda x: np.split(x, [1, -1], 2)),
    view("unstack", lambda x: x.unstack(-2), lambda x: list(np.moveaxis(x, -2, 0))),
    view("expand", lambda x: x.expand([2, -1, 5]), lambda x: np.broadcast_to(x, (2, len(x), 5)), (3, 1)),
    view("expand_as", lambda x: x.sum().astype(x.dtype).expand_as(x), lambda x: x * 0 + x.sum(), dtypes=["float32"]),
    view("tile", lambda x: x.tile([2, 1, 3]), lambda x: np.tile(x, (2, 1, 3)), (3, 4), any_shape=True),
    view("flip", lambda x: x.flip([1, -1]), lambda x: np.flip(x, (1, -1))),
    view(
        "pad/crop",
        lambda x: paddle._C.pad(x, [0, 1, -1, 2], [1, 0, 2, -1], 1),
        lambda x: np.pad(x[:, :, 1:, :-1], [(0, 1), (1, 0), (0, 2), (2, 0)], constant_values=1),
    ),
]
