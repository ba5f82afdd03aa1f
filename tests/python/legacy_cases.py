"""A case for each legacy op: its inputs by slot, its attributes, and what it should give, by slot.

The references use NumPy, or sampan's functions where the op table already checks those.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

import sampan as paddle
import sampan.nn.functional as F


class Case(NamedTuple):
    op: str
    inputs: dict
    outputs: dict
    attributes: dict


CASES = []
RNG = np.random.default_rng(0)
SPARE = np.zeros(0, "float32")  # an output that Paddle needs a variable for


def case(op, inputs, outputs, /, **attributes):
    """A lone input is X, and a lone output is Out."""
    inputs = inputs if isinstance(inputs, dict) else {"X": inputs}
    CASES.append(Case(op, inputs, outputs if isinstance(outputs, dict) else {"Out": outputs}, attributes))


def noise(*shape):
    return RNG.standard_normal(shape, "float32")


def eager(function, *arguments, **options):
    return function(*(paddle.to_tensor(x) if isinstance(x, np.ndarray) else x for x in arguments), **options).numpy()


def words(text):
    return text.split()


def int32(*values):
    return np.array(values, "int32")


x, y, image, matrix = noise(2, 3, 4), noise(2, 3, 4), noise(2, 4, 6, 8), noise(4, 5)
unit, channels, offsets = special.expit(x), noise(4), noise(4)
xy, nhwc = {"X": x, "Y": y}, image.transpose(0, 2, 3, 1)
counts, divisors = RNG.integers(0, 20, (2, 3)), RNG.integers(1, 5, (2, 3))
per_channel = (4, 1, 1)

# Elementwise
for name in words("abs sign square reciprocal floor ceil round trunc sqrt exp expm1 log log1p log2 log10"):
    case(name, unit * 3, getattr(np, name)(unit * 3))
for name in words("sin cos tan asin acos atan sinh cosh tanh"):
    case(name, unit, getattr(np, name if name[0] != "a" else "arc" + name[1:])(unit))
for name in words("asinh acosh atanh"):
    case(name, unit + (name == "acosh"), getattr(np, "arc" + name[1:])(unit + (name == "acosh")))
case("logit", unit, x)
case("stanh", x, 2 * np.tanh(x / 2), scale_a=0.5, scale_b=2.0)
case("elementwise_heaviside", {"X": x.round(), "Y": y}, np.heaviside(x.round(), y))
case("equal_all", xy, np.False_)
case("rsqrt", unit, unit**-0.5)
case("erf", x, special.erf(x))
for name, function in {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}.items():
    case(f"elementwise_{name}", {"X": image, "Y": channels}, function(image, channels.reshape(per_channel)), axis=1)
for name, function in {"max": np.maximum, "min": np.minimum, "fmax": np.fmax, "fmin": np.fmin, "pow": np.power}.items():
    case(f"elementwise_{name}", {"X": unit, "Y": y}, function(unit, y), axis=-1)
case("elementwise_sub", {"X": x[0, :, 0], "Y": y}, x[0, :, :1] - y, axis=1)
case("elementwise_mul", {"X": image, "Y": image[:, :, 0, 0]}, image * image[:, :, :1, :1], axis=0)
case("elementwise_floordiv", {"X": counts, "Y": divisors}, counts // divisors)
case("elementwise_mod", {"X": counts, "Y": divisors}, counts % divisors)
case("minus", xy, x - y)
case("atan2", {"X1": x, "X2": y}, np.arctan2(x, y))
case("pow", unit, unit**1.5, factor=1.5)
case("pow", {"X": unit, "FactorTensor": np.float32([3])}, unit**3, factor=1.5)
case("scale", x, (x + 2) * 3, scale=3.0, bias=2.0, bias_after_scale=False)
case("scale", {"X": x, "ScaleTensor": np.float32([3])}, x * 3)
case("clip", {"X": x, "Max": np.float32([1])}, x.clip(-0.5, 1), min=-0.5, max=0.0)
case("where", {"Condition": x > 0, **xy}, np.where(x > 0, x, y))
case("lerp", {**xy, "Weight": unit}, x + unit * (y - x))
case("sum", [x, y, x], 2 * x + y)
case("cast", x * 3, (x * 3).astype("int64"), in_dtype=5, out_dtype=3)
z = x + 1j * y
case("complex", xy, z)
for name in "conj", "real", "imag", "angle":
    case(name, z, getattr(np, name)(z))
case("as_real", z, np.stack([x, y], -1))
case("as_complex", np.stack([x, y], -1), z)
for name in words("equal not_equal less_than less_equal greater_than greater_equal"):
    case(name, {"X": counts % 5, "Y": divisors}, getattr(np, name.removesuffix("_than"))(counts % 5, divisors))
for name in "isnan", "isinf", "isfinite":
    case(f"{name}_v2", np.float32([1, np.nan, np.inf]), getattr(np, name)([1, np.nan, np.inf]))
case("isclose", {"Input": x, "Other": y}, np.isclose(x, y, 0.5, 0.25), rtol="0.5", atol="0.25")
case("allclose", {"Input": x, "Other": y}, np.True_, rtol="0", atol="10")
for name in "and", "or", "xor":
    case(f"logical_{name}", {"X": x > 0, "Y": y > 0}, getattr(np, f"logical_{name}")(x > 0, y > 0))
    case(f"bitwise_{name}", {"X": counts, "Y": divisors}, getattr(np, f"bitwise_{name}")(counts, divisors))
case("logical_not", x > 0, x <= 0)
case("bitwise_not", counts, ~counts)

# Activations
for name in words(
    "relu relu6 elu celu selu gelu silu swish mish softplus softsign sigmoid softshrink thresholded_relu"
):
    case(name, x * 4, eager(getattr(F, name), x * 4))
for name in "hard_swish", "hard_shrink", "tanh_shrink":
    case(name, x * 4, eager(getattr(F, name.replace("_", "")), x * 4))
case("logsigmoid", x, np.log(unit))
case("leaky_relu", x, np.maximum(x, 0.3 * x), alpha=0.3)
case("prelu", {"X": image, "Alpha": channels}, eager(F.prelu, image, channels), mode="channel")
case("hard_sigmoid", x * 4, (x * 0.8 + 0.5).clip(0, 1))
case("brelu", x, x.clip(0, 1), t_max=1.0)
case("soft_relu", x, np.log1p(np.exp(x.clip(-1, 1))), threshold=1.0)
case("softshrink", x, x - x.clip(-1, 1), **{"lambda": 1.0})
case("softmax", x, special.softmax(x, 1), axis=1)
case("log_softmax", x, special.log_softmax(x, -1))
case("dropout", x, {"Out": x * 0.75, "Mask": SPARE}, dropout_prob=0.25, is_test=True)
case("dropout", x, {"Out": x, "Mask": SPARE}, is_test=True, dropout_implementation="upscale_in_train")

# Reductions and products
for name in words("sum prod mean max min amax amin"):
    case(f"reduce_{name}", x, getattr(np, name)(x, (0, 2), keepdims=True), dim=[0, -1], keep_dim=True)
case("reduce_sum", x, x.sum(), dim=[1], reduce_all=True)
case("reduce_all", x > -1, (x > -1).all(0))
case("reduce_any", x > 1, (x > 1).any(2), dim=[2])
case("logsumexp", x, special.logsumexp(x, 1), axis=[1])
case("frobenius_norm", x, np.linalg.norm(x, axis=(1, 2)), dim=[1, 2])
case("mean", x, x.mean())
case("p_norm", x, abs(x).sum(1, keepdims=True), porder=1.0, axis=1, keepdim=True)
length = np.sqrt((x * x).sum(1, keepdims=True) + 0.5)
case("norm", x, {"Out": x / length, "Norm": length}, axis=1, epsilon=0.5)
case(
    "cos_sim",
    {"X": x[0], "Y": y[0, :1]},
    {"Out": eager(F.cosine_similarity, x[0], y[0, :1])[:, None], "XNorm": SPARE, "YNorm": SPARE},
)
case("cumsum", x, x[:, ::-1].cumsum(1)[:, ::-1], axis=1, reverse=True)
case("cumprod", x, x.cumprod(1), dim=1)
case("matmul_v2", xy, x.swapaxes(1, 2) @ y, trans_x=True)
case("matmul", xy, x @ y.swapaxes(1, 2) / 2, transpose_Y=True, alpha=0.5)
case("mul", {"X": x, "Y": matrix}, x @ matrix, x_num_col_dims=2)
case("mul", {"X": x, "Y": y.T}, x.reshape(2, 12) @ y.T.reshape(12, 2), y_num_col_dims=2)
case(
    "fc",
    {"Input": x, "W": matrix, "Bias": matrix[0]},
    (x @ matrix + matrix[0]).clip(0),
    in_num_col_dims=2,
    activation_type="relu",
)
case("dot", {"X": x[0], "Y": y[0]}, (x[0] * y[0]).sum(1))
case("bmm", {"X": x, "Y": y.swapaxes(1, 2)}, x @ y.swapaxes(1, 2))
case("mv", {"X": x[0], "Vec": channels}, x[0] @ channels)
case("addmm", {"Input": matrix[:3], "X": x[0], "Y": matrix}, 3 * matrix[:3] + 2 * x[0] @ matrix, Alpha=2.0, Beta=3.0)
case("l1_norm", x, abs(x).sum())
case("squared_l2_norm", x, (x * x).sum().reshape(1))
case("dist", xy, abs(x - y).sum(), p=1.0)
case("clip_by_norm", x, x / np.linalg.norm(x), max_norm=1.0)
case("renorm", x, x / abs(x).sum((1, 2), keepdims=True), p=1.0, axis=0, max_norm=1.0)
case("trace", {"Input": x}, x.trace(1), offset=1)
case("kthvalue", x, {"Out": np.sort(x)[..., 1], "Indices": np.argsort(x)[..., 1]}, k=2)
case("bincount", counts[0], np.bincount(counts[0], minlength=30), minlength=30)
case(
    "segment_pool",
    {"X": matrix, "SegmentIds": int32(0, 0, 1, 1)},
    {"Out": matrix.reshape(2, 2, 5).sum(1), "SummedIds": SPARE},
)
edges = {"Src_index": int32(1, 0), "Dst_index": int32(0, 1)}
case("graph_send_recv", {"X": matrix[:2], **edges}, {"Out": matrix[1::-1], "Dst_count": SPARE}, reduce_op="MAX")
case("multi_dot", [x[0], matrix, matrix.T], x[0] @ matrix @ matrix.T)
case(
    "bilinear_tensor_product",
    {"X": x[0, :, :3], "Y": x[1], "Weight": y},
    np.einsum("bi,kij,bj->bk", x[0, :, :3], y, x[1]),
)
case("cross", xy, np.cross(x, y, axis=1))
case("kron", xy, np.kron(x, y))
spectral = {"Weight": matrix, "U": channels, "V": matrix[0]}
case("spectral_norm", spectral, matrix / (channels @ matrix @ matrix[0]), power_iters=0)
square = matrix[:, :4] + 3 * np.eye(4, dtype="float32")
case("inverse", {"Input": square}, {"Output": np.linalg.inv(square)})
case("determinant", {"Input": square}, np.linalg.det(square))
case("solve", {"X": square, "Y": matrix}, np.linalg.solve(square, matrix))
case("matrix_power", square, square @ square, n=2)

# Making tensors
case("fill_constant", {}, np.full((2, 3), 2**24 + 1), shape=np.array([2, 3]), dtype=3, str_value=str(2**24 + 1))
case("fill_constant", {}, np.full(2, -np.inf, "float32"), shape=np.array([2]), str_value="-inf")
case("fill_constant", {"ShapeTensorList": [int32(2), int32(3)]}, np.full((2, 3), 1.5, "float32"), value=1.5)
case("fill_constant", {"ValueTensor": np.float32([4])}, np.full(3, 4, "float32"), shape=np.array([3]))
case(
    "fill_constant_batch_size_like",
    {"Input": x},
    np.full((3, 5), 2, "float32"),
    shape=[-1, 5],
    value=2.0,
    input_dim_idx=1,
)
case("fill_any_like", x, np.full(x.shape, 3, "int32"), value=3.0, dtype=2)
case("fill_zeros_like", x, 0 * x)
case("assign_value", {}, np.float32([[1, 2]]), shape=[1, 2], dtype=5, fp32_values=[1.0, 2.0])
case("range", {"Start": int32(1), "End": int32(8), "Step": int32(3)}, int32(1, 4, 7))
case("linspace", {"Start": np.float32([0]), "Stop": np.float32([1]), "Num": int32(3)}, np.float32([0, 0.5, 1]), dtype=5)
case("eye", {}, np.eye(2, 3, dtype="float32"), num_rows=np.int64(2), num_columns=np.int64(3))
case("shape", {"Input": x}, int32(2, 3, 4))
case("size", {"Input": x}, np.int64(24))
case("fill_any", x, 0 * x + 2, value=2.0)
powers = {"Start": np.float32([0]), "Stop": np.float32([2]), "Num": int32(3), "Base": np.float32([3])}
case("logspace", powers, np.float32([1, 3, 9]), dtype=5)
case("tril_indices", {}, {"out": np.stack(np.tril_indices(2, 0, 3))}, rows=2, cols=3)
case("triu_indices", {}, {"out": np.stack(np.triu_indices(2, 1, 3))}, row=2, col=3, offset=1)

# Movement
for name in "assign", "share_data":
    case(name, x, x)
for version, spare in ("", {}), ("2", {"XShape": SPARE}):
    case("reshape" + version, x, {"Out": x.reshape(2, 12), **spare}, shape=[0, -1])
    case("flatten" + version, x, {"Out": x.reshape(6, 4), **spare}, axis=2)
    case("squeeze" + version, x[:1, :, :1], {"Out": x[:1, :, 0], **spare}, axes=[1, -1])
    case("unsqueeze" + version, x, {"Out": x[None, :, None], **spare}, axes=[0, 2])
    case("transpose" + version, x, {"Out": x.transpose(1, 2, 0), **spare}, axis=[1, 2, 0])
case(
    "reshape2", {"X": x, "ShapeTensor": [int32(4), int32(6)]}, {"Out": x.reshape(4, 6), "XShape": SPARE}, shape=[-1, -1]
)
case("squeeze2", x[:1, :, :1], {"Out": x[0, :, 0], "XShape": SPARE})
case("flatten_contiguous_range", x, {"Out": x.reshape(2, 12), "XShape": SPARE}, start_axis=1, stop_axis=-1)
case("slice", {"Input": x}, x[1, :, 1:], axes=[0, 2], starts=[1, 1], ends=[2, 2**31 - 1], decrease_axis=[0])
case("slice", {"Input": x, "EndsTensorList": [int32(2)]}, x[:, :2], axes=[1], starts=[0], ends=[-1], infer_flags=[-1])
case("strided_slice", {"Input": x}, x[..., 3:0:-2], axes=[2], starts=[3], ends=[0], strides=[-2], infer_flags=[1])
case("crop", {"X": x, "Y": y[:1, :2, :2]}, x[1:, :2, 1:3], offsets=[1, 0, 1])
case("crop_tensor", {"X": x, "Offsets": int32(1, 0, 1)}, x[1:, :2, 1:3], shape=[1, 2, 2])
first_row = {"axes": np.array([0]), "starts": np.array([0]), "ends": np.array([1]), "steps": np.array([1]), "dtype": 5}
case("set_value", {"Input": x, "ValueTensor": y[1]}, np.stack([y[1], x[1]]), **first_row)
case("set_value", {"Input": x}, np.stack([0 * x[0] + 7, x[1]]), **first_row, shape=np.array([1]), fp32_values=[7.0])
case("concat", [x, y], np.concatenate([x, y], 1), axis=1)
case("stack", [x, y], {"Y": np.stack([x, y], 1)}, axis=1)
case("split", x, np.split(x, 2, 2), num=2, axis=2)
case("split", x, np.split(x, [1], 1), sections=[1, -1], axis=1)
case("unbind", x, list(x))
case("unstack", x, {"Y": list(x.swapaxes(0, 1))}, axis=1, num=3)
case("expand", x, np.tile(x, (1, 2, 1)), expand_times=[1, 2, 1])
case("expand_v2", x[:1], np.tile(x[:1], (3, 1, 1)), shape=[3, -1, 4])
case("expand_as", {"X": x[:, :, :2], "target_tensor": y}, np.tile(x[:, :, :2], 2))
case("expand_as_v2", x[:1], np.tile(x[:1], (2, 1, 1)), target_shape=[2, 3, 4])
case("broadcast_tensors", [x[:1], y[:, :1]], list(np.broadcast_arrays(x[:1], y[:, :1])))
case("meshgrid", [channels, matrix[0]], list(np.meshgrid(channels, matrix[0], indexing="ij")))
case("tile", {"X": x, "RepeatTimes": int32(1, 2, 1)}, np.tile(x, (1, 2, 1)))
for name in "flip", "reverse":
    case(name, x, x[:, ::-1], axis=[1])
case("roll", x, np.roll(x, 1, 2), shifts=np.array([1]), axis=np.array([2]))
case("repeat_interleave", x, x.repeat(2, 1), Repeats=2, dim=1)
case("repeat_interleave", {"X": x, "RepeatsTensor": int32(1, 2)}, x.repeat([1, 2], 0))
case("tril_triu", x, np.tril(x, 1), diagonal=1, lower=True)
case("tril_triu", x, np.triu(x), diagonal=0, lower=False)
case("diag", {"Diagonal": channels}, np.diag(channels))
case("diag_v2", channels, np.diag(channels, 1), offset=1)
case("diagonal", {"Input": x}, x.diagonal(1, 1, 2), offset=1, axis1=1, axis2=2)
case("diag_embed", {"Input": channels}, np.diag(channels), offset=0, dim1=-2, dim2=-1)
case("pad", matrix, np.pad(matrix, [(1, 0), (0, 2)], constant_values=3), paddings=[1, 0, 0, 2], pad_value=3.0)
for mode in "constant", "reflect", "edge":
    case("pad2d", image, np.pad(image, [(0, 0), (0, 0), (1, 2), (3, 0)], mode), paddings=[1, 2, 3, 0], mode=mode)
case("pad2d", nhwc, np.pad(nhwc, [(0, 0), (1, 2), (3, 0), (0, 0)]), paddings=[1, 2, 3, 0], data_format="NHWC")
case(
    "pad3d",
    image[None],
    np.pad(image[None], [(0, 0)] * 4 + [(1, 2)], constant_values=3),
    paddings=[1, 2, 0, 0, 0, 0],
    value=3.0,
)
case("pad_constant_like", {"X": x, "Y": y[:1, :2]}, np.pad(y[:1, :2], [(0, 1), (0, 1), (0, 0)]))

# Indexing and sorting
rows, ids = np.array([2, 0]), np.array([[1], [3], [0]])
picks = RNG.integers(0, 5, (4, 1))
case("gather", {"X": x, "Index": rows}, x[:, rows], axis=1)
case("gather", {"X": matrix, "Index": ids}, matrix[ids[:, 0]])
case("index_select", {"X": x, "Index": rows}, x[:, rows], dim=1)
case("gather_nd", {"X": matrix, "Index": ids}, matrix[ids[:, 0]])
case("take_along_axis", {"Input": matrix, "Index": picks}, {"Result": np.take_along_axis(matrix, picks, 1)}, Axis=1)
picked = picks == np.arange(5)
case(
    "put_along_axis",
    {"Input": matrix, "Index": picks, "Value": channels[:, None]},
    {"Result": matrix + picked * channels[:, None]},
    Axis=1,
    Reduce="add",
)
case("index_sample", {"X": matrix, "Index": picks}, np.take_along_axis(matrix, picks, 1))
case(
    "scatter",
    {"X": channels, "Ids": rows, "Updates": offsets[:2]},
    np.stack([offsets[1], channels[1], offsets[0], channels[3]]),
)
added = channels + np.float32([offsets[1], 0, offsets[0], 0])
case("scatter_nd_add", {"X": channels, "Index": rows[:, None], "Updates": offsets[:2]}, added)
case("index_add", {"X": channels, "Index": rows, "AddValue": offsets[:2]}, added, axis=0)
case("index_put", {"x": channels, "indices": [rows], "value": offsets[:2]}, {"out": added}, accumulate=True)
case("where_index", {"Condition": x > 0}, np.argwhere(x > 0))
case("masked_select", {"X": x, "Mask": y > 0}, {"Y": x[y > 0]})
case("lookup_table", {"Ids": ids, "W": matrix}, matrix[ids[:, 0]] * (ids != 3), padding_idx=np.int64(3))
case("lookup_table_v2", {"Ids": ids, "W": matrix}, matrix[ids])
case("one_hot", ids, np.eye(4, dtype="float32")[ids[:, 0]], depth=4)
case("one_hot", ids, np.eye(4, 3, dtype="float32")[ids[:, 0]], depth=3, allow_out_of_range=True)
case("one_hot_v2", ids, np.eye(4, dtype="float32")[ids], depth=4)
case("arg_max", x, x.argmax(1), axis=np.int64(1))
case("arg_min", x, x.argmin(2, keepdims=True).astype("int32"), axis=np.int64(-1), keepdims=True, dtype=2)
case("argsort", x, {"Out": -np.sort(-x, 1), "Indices": np.argsort(-x, 1)}, axis=1, descending=True)
case("top_k", x, {"Out": -np.sort(-x)[..., :2], "Indices": np.argsort(-x)[..., :2]}, k=2)
case(
    "top_k_v2",
    {"X": x, "K": int32(2)},
    {"Out": np.sort(x, 1)[:, :2], "Indices": np.argsort(x, 1)[:, :2]},
    axis=1,
    largest=False,
)
everything = {"return_index": True, "return_inverse": True, "return_counts": True}
case(
    "unique",
    divisors.ravel(),
    dict(zip(["Out", "Indices", "Index", "Counts"], np.unique(divisors.ravel(), **everything), strict=True)),
    is_sorted=True,
    dtype=3,
    **everything,
)
case("searchsorted", {"SortedSequence": np.sort(channels), "Values": x}, np.searchsorted(np.sort(channels), x))
case("multiplex", {"X": [x[0], y[0]], "Ids": int32(1, 0, 1)[:, None]}, np.stack([y[0, 0], x[0, 1], y[0, 2]]))
case("fill_diagonal", square, np.where(np.eye(4), 7, square), value=7.0)
case("fill_diagonal_tensor", {"X": square, "Y": channels}, np.where(np.eye(4), channels, square))

# Images
kernel, each, volume = noise(4, 4, 3, 3), noise(4, 1, 3, 3), noise(1, 2, 4, 5, 6)
cube = noise(2, 2, 2, 2, 2)
for name, source, weight, groups in (
    ("conv2d", image, kernel, 1),
    ("depthwise_conv2d", image, each, 4),
    ("conv3d", volume, cube, 1),
):
    ones, options = [1] * (source.ndim - 2), {"stride": 2, "padding": 1, "groups": groups}
    for suffix in "", "_transpose":
        want = eager(getattr(F, name[-6:] + suffix), source, weight, **options)
        case(
            name + suffix,
            {"Input": source, "Filter": weight},
            {"Output": want},
            strides=[2] * len(ones),
            paddings=ones,
            dilations=ones,
            groups=groups,
        )
case(
    "pool2d",
    image,
    eager(F.avg_pool2d, image, 3, 2, 1),
    pooling_type="avg",
    ksize=[3, 3],
    strides=[2, 2],
    paddings=[1, 1],
)
case("pool2d", image, image.max((2, 3), keepdims=True), pooling_type="max", ksize=[2, 2], global_pooling=True)
case("pool3d", volume, eager(F.max_pool3d, volume, 2, 1), pooling_type="max", ksize=[2, 2, 2])
for rank, source in (2, image), (3, volume):
    pooled, where = getattr(F, f"max_pool{rank}d")(paddle.to_tensor(source), 2, 1, return_mask=True)
    case(f"max_pool{rank}d_with_index", source, {"Out": pooled.numpy(), "Mask": where.numpy()}, ksize=[2] * rank)
affine, statistics = {"Scale": channels, "Bias": offsets}, dict.fromkeys(["Mean", "Variance"], SPARE)
saved = dict.fromkeys(["SavedMean", "SavedVariance"], SPARE)
normalized = (nhwc - offsets) / np.sqrt(channels**2 + 1e-5) * channels + offsets
case(
    "batch_norm",
    {"X": nhwc, **affine, "Mean": offsets, "Variance": channels**2},
    {"Y": normalized, "MeanOut": "Mean", "VarianceOut": "Variance", **saved},
    is_test=True,
    data_layout="NHWC",
)
case(
    "group_norm",
    {"X": image, **affine},
    {"Y": eager(F.group_norm, image, 2, 1e-5, channels, offsets), **statistics},
    groups=2,
)
case(
    "instance_norm",
    {"X": image, **affine},
    {"Y": eager(F.instance_norm, image, None, None, channels, offsets), **saved},
)
case(
    "layer_norm",
    {"X": x, **affine},
    {"Y": eager(F.layer_norm, x, [4], channels, offsets), **statistics},
    begin_norm_axis=2,
)
case(
    "affine_channel",
    {"X": image, **affine},
    image * channels.reshape(per_channel) + offsets.reshape(per_channel),
    data_layout="NCHW",
)
case("affine_channel", {"X": nhwc, **affine}, nhwc * channels + offsets, data_layout="NHWC")
window = np.stack([(image[:, max(c - 1, 0) : c + 2] ** 2).sum(1) for c in range(4)], 1)
case("lrn", image, {"Out": image / (2 + 0.5 * window) ** 0.75, "MidOut": SPARE}, n=3, alpha=0.5)
for mode, source in {"nearest": image, "linear": x, "bilinear": image, "trilinear": volume, "bicubic": image}.items():
    size = [int(n * 1.7) for n in source.shape[2:]]
    options = {"mode": mode, "data_format": {3: "NCW", 4: "NCHW", 5: "NCDHW"}[source.ndim]}
    common = {"interp_method": mode, "align_corners": False, "align_mode": 0}
    by_size = eager(F.interpolate, source, size, **options)
    case(f"{mode}_interp", source, by_size, scale=1.7, **common)
    case(
        f"{mode}_interp_v2",
        source,
        eager(F.interpolate, source, None, 1.7, **options),
        scale=[1.7] * len(size),
        **common,
    )
    case(f"{mode}_interp_v2", {"X": source, "OutSize": int32(*size)}, by_size, **common)
case(
    "bilinear_interp",
    image,
    eager(F.interpolate, image, [4, 11], mode="bilinear", align_corners=True),
    out_h=4,
    out_w=11,
)
case("nearest_interp", image, image[:, :, [0, 2, 3, 5]][..., [0, 2, 5, 7]], out_h=4, out_w=4, interp_method="nearest")
grid = noise(2, 3, 3, 2) / 2
case("grid_sampler", {"X": image, "Grid": grid}, {"Output": eager(F.grid_sample, image, grid)})
case("pixel_shuffle", image, eager(F.pixel_shuffle, image, 2), upscale_factor=2)
case("shuffle_channel", image, image[:, [0, 2, 1, 3]], group=2)
case("space_to_depth", image, eager(F.pixel_shuffle, image, 2).reshape(2, 16, 3, 4), blocksize=np.int64(2))
case("pixel_unshuffle", image, eager(F.pixel_unshuffle, image, 2), downscale_factor=2)
case("channel_shuffle", image, image[:, [0, 2, 1, 3]], groups=2)
case("maxout", image, image.reshape(2, 2, 2, 6, 8).max(2), groups=2)
case("rrelu", x, {"Out": np.maximum(x, x / 4), "Noise": SPARE}, lower=0.2, upper=0.3, is_test=True)
shifted = image.copy()
shifted[0, 0], shifted[1, 0], shifted[0, 1], shifted[1, 1] = 0, image[0, 0], image[1, 1], 0
case("temporal_shift", image, shifted, seg_num=2)
corners = np.float32([[[-1, -1, 1], [1, -1, 1]], [[-1, 1, 1], [1, 1, 1]]])
theta = x[:, :2, :3]
case("affine_grid", {"Theta": theta}, {"Output": np.einsum("hwk,nck->nhwc", corners, theta)}, output_shape=[2, 1, 2, 2])
tiles = {"kernel_sizes": [2, 2], "strides": [2, 2], "paddings": [0] * 4, "dilations": [1, 1]}
columns = eager(F.pixel_unshuffle, image, 2).reshape(2, 16, 12)
case("unfold", image, {"Y": columns}, **tiles)
case("fold", columns, {"Y": image}, output_sizes=[6, 8], **tiles)
peak = {"X": np.float32([[[[5]]]]), "Indices": np.int32([[[[1]]]])}
case("unpool", peak, np.float32([[[[0, 5], [0, 0]]]]), ksize=[2, 2], unpooling_type="max", output_size=[2, 2])

# Losses
chances = special.softmax(matrix, 1)
surprise = -np.log(np.take_along_axis(chances, picks, 1))
case("softmax_with_cross_entropy", {"Logits": matrix, "Label": picks}, {"Softmax": chances, "Loss": surprise})
case("cross_entropy", {"X": chances, "Label": picks}, {"Y": surprise})
case("cross_entropy2", {"X": chances, "Label": picks}, {"Y": surprise, "XShape": SPARE, "MatchX": SPARE})
soft = special.expit(y)
entropy = -soft * np.log(unit) - (1 - soft) * np.log(1 - unit)
case("sigmoid_cross_entropy_with_logits", {"X": x, "Label": soft}, entropy)
case("bce_loss", {"X": unit, "Label": soft}, entropy)
case("huber_loss", xy, {"Out": special.huber(0.5, x - y), "Residual": SPARE}, delta=0.5)

# Quantization, to 4 bits
top, by_row, one = abs(x).max(), abs(x).max((0, 2), keepdims=True), np.float32([1.5])
four_bits, scale_out = {"bit_length": 4, "is_test": True}, {"OutScale": SPARE}
stored, clipped = {"X": x, "InScale": one}, np.round(x.clip(-1.5, 1.5) / 1.5 * 7)
linear_bits = dict(qmin=-8, qmax=7, **four_bits)
linear = {"X": x, "Scale": by_row.ravel(), "ZeroPoint": int32(0, 0, 0)}
case("quantize_linear", linear, {"Y": np.round(x / by_row * 7)}, quant_axis=1, **linear_bits)
case(
    "quantize_linear",
    {**linear, "Scale": one / 2},
    {"Y": np.round(x / 0.75 * 7).clip(-8, 7)},
    quant_axis=-1,
    **linear_bits,
)
case("quantize_linear", {**linear, "Scale": one}, {"Y": x}, quant_axis=-1, only_observer=True, **linear_bits)
case("dequantize_linear", linear, {"Y": x * by_row / 7}, quant_axis=1, **linear_bits)
case(
    "fake_quantize_abs_max",
    np.float32([7, 0.5, -2.5]),
    {"Out": np.float32([7, 1, -3]), "OutScale": np.float32([7])},
    **four_bits,
)
case("fake_quantize_range_abs_max", stored, {"Out": clipped, **scale_out}, **four_bits)
case("fake_quantize_moving_average_abs_max", stored, {"Out": clipped, **scale_out}, **four_bits)
case(
    "fake_channel_wise_quantize_abs_max",
    x,
    {"Out": np.round(x / by_row * 7), "OutScale": by_row.ravel()},
    quant_axis=1,
    bit_length=4,
)
case("fake_quantize_dequantize_abs_max", x, {"Out": np.round(x / top * 7) * top / 7, **scale_out}, **four_bits)
case("fake_quantize_dequantize_moving_average_abs_max", stored, {"Out": clipped * 1.5 / 7, **scale_out}, **four_bits)
case(
    "fake_channel_wise_quantize_dequantize_abs_max",
    x,
    {"Out": np.round(x / by_row * 7) * by_row / 7, **scale_out},
    quant_axis=1,
    **four_bits,
)
case("fake_dequantize_max_abs", {"X": x, "Scale": one}, x * 1.5 / 7, max_range=7.0)
case(
    "fake_channel_wise_dequantize_max_abs",
    {"X": x, "Scales": [by_row.ravel()]},
    x * by_row / 7,
    quant_bits=[4],
    quant_axis=1,
)
case(
    "fake_channel_wise_dequantize_max_abs",
    {"X": x, "Scales": [by_row.ravel(), one]},
    x * by_row * 1.5 / 7 / 127,
    quant_bits=[4, 8],
)
case("moving_average_abs_max_scale", x, {"Out": x, **scale_out}, is_test=True)
