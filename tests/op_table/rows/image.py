from functools import partial

import numpy as np

import image_reference as reference
import sampan.nn.functional as F
from op_table import ALL, Row, distinct, fixed, uniform


def nhwc(function):
    return lambda x, *others: np.moveaxis(function(np.moveaxis(x, -1, 1), *others), 1, -1)


def pooling_rows():
    rows = []
    for axes, shape in enumerate([(2, 3, 9), (1, 9, 5, 4), (1, 2, 4, 3, 4)], 1):
        empty = [(0, *shape[1:])]
        for kind, values, reduce in (("max", distinct(*shape), np.max), ("avg", uniform(*shape), np.mean)):
            name = f"{kind}_pool{axes}d"
            window = {"kernel_size": 3, "stride": 2, "padding": 1}
            expected = partial(reference.pool, reduce=reduce, **window)
            rows.append(Row(name, partial(getattr(F, name), **window), expected, [values], empty=empty))
            adaptive = partial(getattr(F, f"adaptive_{name}"), output_size=3)
            expected = partial(reference.adaptive_pool, reduce=reduce, output_size=3)
            rows.append(Row(f"adaptive_{name}", adaptive, expected, [values], empty=empty))
    window = {"kernel_size": 2, "stride": 2, "ceil_mode": True}
    expected = nhwc(partial(reference.pool, reduce=np.max, **window))
    rows.append(
        Row("max_pool2d/nhwc", partial(F.max_pool2d, data_format="NHWC", **window), expected, [distinct(1, 5, 3, 3)])
    )
    return rows


def training_batch_norm(x, weight, bias, **options):
    return F.batch_norm(x, None, None, weight, bias, training=True, **options)


def norm_rows():
    affine = [uniform(4), uniform(4)]
    batches = {"nc": (9, 4), "ncl": (3, 4, 5), "nchw": (2, 4, 3, 3)}
    return [
        *(
            Row(f"batch_norm/{name}", training_batch_norm, reference.batch_norm, [uniform(*shape), *affine])
            for name, shape in batches.items()
        ),
        Row(
            "batch_norm/nhwc",
            partial(training_batch_norm, data_format="NHWC"),
            nhwc(reference.batch_norm),
            [uniform(2, 3, 3, 4), *affine],
        ),
        Row(
            "batch_norm/inference",
            lambda x, weight, bias, mean, variance: F.batch_norm(x, mean, variance, weight, bias),
            reference.batch_norm,
            [uniform(2, 4, 3, 3), *affine, uniform(4), uniform(4, low=0.5)],
            empty=[(0, 4, 3, 3), (4,), (4,), (4,), (4,)],
        ),
        Row(
            "group_norm",
            lambda x, weight, bias: F.group_norm(x, 2, weight=weight, bias=bias),
            partial(reference.group_norm, groups=2),
            [uniform(2, 4, 3, 2), *affine],
            empty=[(0, 4, 3, 2), (4,), (4,)],
        ),
        Row(
            "instance_norm",
            lambda x, weight, bias: F.instance_norm(x, weight=weight, bias=bias),
            partial(reference.group_norm, groups=4),
            [uniform(2, 4, 3, 3), *affine],
        ),
        Row(
            "local_response_norm",
            partial(F.local_response_norm, size=4, alpha=0.5),
            partial(reference.local_response_norm, size=4, alpha=0.5),
            [uniform(2, 6, 3)],
            tolerance=2,
        ),
    ]


def resampling_rows():
    resizes = {
        "nearest": ((2, 2, 3, 4), {"scale_factor": 1.5}),
        "linear": ((2, 2, 5), {"size": [8], "align_mode": 1}),
        "bilinear": ((1, 2, 4, 5), {"size": [7, 3]}),
        "trilinear": ((1, 2, 2, 3, 3), {"size": [3, 2, 4], "align_corners": True}),
        "bicubic": ((1, 2, 4, 5), {"scale_factor": [1.7, 0.7]}),
        "bilinear/antialias": ((1, 2, 7, 4), {"size": [3, 5], "antialias": True}),
    }
    rows = []
    for name, (shape, options) in resizes.items():
        call, expected = (
            partial(f, mode=name.split("/")[0], **options) for f in (F.interpolate, reference.interpolate)
        )
        rows.append(Row(f"interpolate/{name}", call, expected, [uniform(*shape)], empty=[(0, *shape[1:])]))
    # No point lies on a pixel's centre or edge, where the derivatives jump.
    grid = fixed(np.array([-1.3, -0.8, -0.3, 0.15, 0.4, 0.85, 1.2, 0.6]).reshape(1, 2, 2, 2), follows_dtype=True)
    for padding in ("zeros", "border", "reflection"):
        call, expected = (partial(f, padding_mode=padding) for f in (F.grid_sample, reference.grid_sample))
        rows.append(Row(f"grid_sample/{padding}", call, expected, [uniform(1, 2, 3, 5), grid]))
    return rows


ROWS = [
    *pooling_rows(),
    *norm_rows(),
    *resampling_rows(),
    Row(
        "pixel_shuffle",
        lambda x: F.pixel_shuffle(x, 2),
        lambda x: x.reshape(-1, 2, 2, 2, 2, 3).transpose(0, 1, 4, 2, 5, 3).reshape(-1, 2, 4, 6),
        [uniform(2, 8, 2, 3)],
        dtypes=ALL,
        empty=[(0, 8, 2, 3)],
    ),
    Row(
        "pixel_unshuffle",
        lambda x: F.pixel_unshuffle(x, 2),
        lambda x: np.concatenate([x[:, :, i::2, j::2] for i in (0, 1) for j in (0, 1)], 1),
        [uniform(2, 1, 4, 6)],
        dtypes=ALL,
    ),
    Row(
        "channel_shuffle",
        lambda x: F.channel_shuffle(x, 2),
        lambda x: x[:, [0, 3, 1, 4, 2, 5]],
        [uniform(2, 6, 2, 3)],
        dtypes=ALL,
    ),
]
