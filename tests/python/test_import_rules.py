"""Import rules of operations that sampan does not export: against NumPy, and on real Paddle's exports if it is here."""

import json

import numpy as np
import paddle_expressions
import pytest
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view
from oracle import needs_paddle, run_on_paddle
from portable_models import differences, run_loaded, run_predictor

import sampan as paddle

TAGS = {bool: "0.a_bool", int: "0.a_i64", float: "0.a_f64", str: "0.a_str", list: "1.a_intarray"}

rng = np.random.default_rng(0)
X, M, N, S = (rng.normal(size=shape).astype("float32") for shape in [(4, 8, 6, 4), (4, 6), (4, 6), (3, 4, 4)])
IDS, EDGES = np.array([0, 1, 1, 3]), np.array([0, -0.0, 1e-20, -1e30, 2], "float32")
WINDOWS = {"kernel_sizes": [2, 3], "strides": [2, 1], "dilations": [1, 1], "paddings": [0, 0, 0, 0]}
COLUMNS = sliding_window_view(X, (2, 3), (2, 3))[:, :, ::2].transpose(0, 1, 4, 5, 2, 3).reshape(4, 48, 6)
CLIPS = np.pad(X.reshape(2, 2, 8, 6, 4), [(0, 0), (1, 1), (0, 0), (0, 0), (0, 0)])
CORNERS = np.array([[[-1, -1, 1], [1, -1, 1]], [[-1, 1, 1], [1, 1, 1]]])


def write_program(prefix, name, operands, attributes, result_count):
    """One operation. Arrays are inputs of unknown first size, a list is a constant, and a tuple a list of arrays."""
    ops = []

    def add(name, inputs=(), count=1, /, **attributes):
        kind = {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, attributes.get("shape", []), "NCHW", [], 0]}
        kind = {"#": "0.t_vec", "D": [kind] * len(inputs)} if name == "0.combine" else kind
        numbers = [10 * len(ops) + i + 1 for i in range(count)]
        tagged = [{"N": key, "AT": {"#": TAGS[type(value)], "D": value}} for key, value in attributes.items()]
        results = [{"%": number, "TT": kind} for number in numbers]
        ops.append({"#": name, "I": [{"%": number} for number in inputs], "O": results, "A": tagged})
        return numbers

    def value_of(operand):
        if isinstance(operand, list):
            return add("1.full_int_array", value=operand, dtype="int64")[0]
        if isinstance(operand, tuple):
            return add("0.combine", list(map(value_of, operand)))[0]
        if operand is None:
            return 0
        arrays.append(operand)
        shape = list(operand.shape) if operand.shape in ((), (2,)) else [-1, *operand.shape[1:]]
        return add("1.data", shape=shape, dtype=operand.dtype.name, name=f"x{len(arrays)}")[0]

    arrays = []
    for column, number in enumerate(add(f"1.{name}", list(map(value_of, operands)), result_count, **attributes)):
        add("1.fetch", [number], col=column, name=f"y{column}")
    program = {"base_code": {"magic": "pir", "version": 4}, "program": {"regions": [{"blocks": [{"ops": ops}]}]}}
    prefix.with_suffix(".json").write_text(json.dumps(program))
    return arrays


def attended(q, k, v):
    scores = np.einsum("bqhw,bkhw->bhqk", q, k) / 2 + np.triu(np.full((q.shape[1], k.shape[1]), -np.inf), 6)
    return np.einsum("bhqk,bkhw->bqhw", scipy.special.softmax(scores, -1), v)


# The operation, its operands and attributes, and its results.
CASES = [
    ("asinh", [EDGES], {}, np.arcsinh(EDGES)),
    ("acosh", [abs(EDGES) + 1], {}, np.arccosh(abs(EDGES) + 1)),
    ("atanh", [M / 4], {}, np.arctanh(M / 4)),
    ("logit", [abs(M)], {"eps": 0.1}, scipy.special.logit(abs(M).clip(0.1, 0.9))),
    ("angle", [M], {}, np.angle(M)),
    ("copysign", [EDGES + 1, EDGES], {}, np.copysign(EDGES + 1, EDGES)),
    ("heaviside", [EDGES, EDGES + 3], {}, np.heaviside(EDGES, EDGES + 3)),
    ("divide", [IDS * 3 - 4, np.array([3, 2, -2, -5])], {}, np.array([-1, 0, 0, -1])),
    ("trunc_divide", [M, N], {}, np.trunc(M / N)),
    ("equal_all", [M, M[:, :2]], {}, np.False_),
    ("rrelu", [M], {"lower": 0.1, "upper": 0.3, "is_test": True}, np.maximum(M, M / 5)),
    ("swiglu", [M, None], {}, M[:, :3] * scipy.special.expit(M[:, :3]) * M[:, 3:]),
    ("maxout", [X], {"groups": 2, "axis": 1}, np.maximum(X[:, ::2], X[:, 1::2])),
    ("rms_norm", [M, None], {"normalized_shape": [6], "epsilon": 0.0}, M / np.sqrt((M**2).mean(1, keepdims=True))),
    ("std", [X], {"axis": [0, 2], "correction": 1.0}, X.std((0, 2), ddof=1)),
    ("median", [M], {"axis": [0], "mode": "avg"}, np.median(M, 0)),
    ("median", [np.where(M > 1, np.nan, M)], {"axis": [1], "mode": "avg"}, np.median(np.where(M > 1, np.nan, M), 1)),
    ("kthvalue", [M], {"k": 2, "axis": 1}, np.sort(M)[:, 1], np.argsort(M)[:, 1]),
    ("max_with_index", [M], {"dim": 0}, M.max(0), M.argmax(0)),
    ("norm", [M], {"axis": 1, "epsilon": 0.0}, M / np.linalg.norm(M, axis=1, keepdims=True)),
    ("cumsum", [IDS, [0]], {"exclusive": True, "reverse": True}, np.array([5, 4, 3, 0])),
    ("cummax", [M], {"axis": 1, "dtype": "int64"},
     np.maximum.accumulate(M, 1), np.stack([M[:, : i + 1].argmax(1) for i in range(6)], 1)),
    ("histogram", [M, None], {"bins": 5, "min": 0.0, "max": 0.0}, np.histogram(M, 5)[0]),
    ("unique_consecutive", [IDS], {"axis": [], "dtype": "int64"}, *np.unique(IDS, False, True, True)),
    ("squeeze", [M[:1, :, None], []], {}, M[0]),
    ("squeeze", [M[:, :, None], [0, 2]], {}, M),
    ("bincount", [IDS, None, [2]], {}, np.bincount(IDS)),
    ("segment_pool", [M, IDS], {"pooltype": "MAX"}, np.stack([M[0], M[1:3].max(0), 0 * M[0], M[3]])),
    ("segment_pool", [M, IDS], {"pooltype": "MEAN"}, np.stack([M[0], M[1:3].mean(0), 0 * M[0], M[3]])),
    ("kron", [M, S], {}, np.kron(M, S)),
    ("cross", [M[:, :3], N[:, :3]], {"axis": 9}, np.cross(M[:, :3], N[:, :3])),
    ("bilinear", [M, N[:, :4], X[0], None], {}, np.einsum("bi,oij,bj->bo", M, X[0], N[:, :4])),
    ("multi_dot", [(M, N.T, M)], {}, M @ N.T @ M),
    ("inverse", [S], {}, np.linalg.inv(S)),
    ("det", [S], {}, np.linalg.det(S)),
    ("det", [S * np.float32([1, 0, 1, 1])], {}, np.zeros(3, "float32")),
    ("solve", [S, S[..., :2] + 1], {}, np.linalg.solve(S, S[..., :2] + 1)),
    ("matrix_power", [S], {"n": 5}, np.linalg.matrix_power(S, 5)),
    ("flash_attn", [X[:, :3], X, X], {"causal": True, "is_test": True}, attended(X[:, :3], X, X).astype("float32")),
    ("affine_grid", [M.reshape(4, 2, 3), [4, 1, 2, 2]], {"align_corners": True},
     np.einsum("hwi,noi->nhwo", CORNERS, M.reshape(4, 2, 3)).astype("float32")),
    ("channel_shuffle", [X], {"groups": 2}, X[:, [0, 4, 1, 5, 2, 6, 3, 7]]),
    ("pixel_unshuffle", [X[:, :1]], {"downscale_factor": 2},
     np.stack([X[:, 0, i::2, j::2] for i in (0, 1) for j in (0, 1)], 1)),
    ("temporal_shift", [X], {"seg_num": 2, "shift_ratio": 0.25},
     np.concatenate([CLIPS[:, :2, :2], CLIPS[:, 2:, 2:4], CLIPS[:, 1:3, 4:]], 2).reshape(X.shape)),
    ("unfold", [X], WINDOWS, COLUMNS),
    ("fold", [COLUMNS], WINDOWS | {"output_sizes": [6, 4]}, X * np.float32([1, 2, 2, 1])),
    ("unpool", [X[:, :1, :1, :1], IDS.reshape(4, 1, 1, 1), [-1, -1]],
     {"ksize": [2, 2], "strides": [2, 2], "padding": [0, 0]},
     np.eye(4, dtype="float32")[IDS].reshape(4, 1, 2, 2) * X[:, :1, :1, :1]),
    ("bitwise_right_shift", [IDS * 7 - 9, IDS], {"is_arithmetic": True}, IDS * 7 - 9 >> IDS),
    ("put_along_axis", [M[:, 0], IDS, N[:, 0]], {"axis": 0, "reduce": "mean", "include_self": False},
     np.stack([N[0, 0], N[1:3, 0].mean(), M[2, 0], N[3, 0]])),
    ("put_along_axis", [M, IDS[:, None], N], {"axis": 1, "reduce": "assign"}, np.where(np.eye(6)[IDS], N[:, :1], M)),
    ("strided_slice", [M, [2**31 - 1], [-1], [-1]], {"axes": [1]}, M[:, ::-1]),
    ("reshape", [X, np.array([0, -1])], {}, X.reshape(4, -1)),
    ("expand", [M[:1], np.array([3, -1])], {}, M[[0, 0, 0]]),
    ("crop", [M, [-1, 2], [1, 3]], {}, M[1:, 3:5]),
    ("multiplex", [(M, N), IDS[:, None] % 2], {}, np.where(IDS[:, None] % 2, N, M)),
    ("fill_diagonal", [M], {"value": 2.0, "offset": 1}, np.where(np.eye(4, 6, 1), 2, M)),
    ("tril_indices", [], {"rows": 3, "cols": 4, "offset": 1, "dtype": "int64"}, np.stack(np.tril_indices(3, 1, 4))),
]  # fmt: skip


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_an_operation_gives_numpys_results(case, tmp_path):
    name, operands, attributes, *expected = case
    arrays = write_program(tmp_path / "model", name, operands, attributes, len(expected))
    for run in run_loaded, run_predictor:
        for got, want in zip(run(tmp_path / "model", arrays), expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


def variants(value):
    """Things that a damaged file may have in place of an operand or attribute."""
    if isinstance(value, np.ndarray):
        return [np.array(value.flat[0]), value[..., None], value[..., :0], value[0].reshape(-1)]
    if isinstance(value, list):
        return [[], value + [1], [0] * len(value), [-3] * len(value), [2**62] * len(value)]
    return [0, -3, 2**62] if type(value) is int else []


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_operands_and_attributes_that_do_not_fit_give_a_result_or_an_error(case, tmp_path):
    name, operands, attributes, *_ = case
    changed = [
        ([*operands[:i], x, *operands[i + 1 :]], attributes) for i, old in enumerate(operands) for x in variants(old)
    ]
    changed += [(operands, attributes | {key: x}) for key, old in attributes.items() for x in variants(old)]
    for operands, attributes in changed:
        arrays = write_program(tmp_path / "model", name, operands, attributes, 1)
        try:
            assert len(run_predictor(tmp_path / "model", arrays)) == 1
        except (ValueError, TypeError, IndexError, NotImplementedError, MemoryError, ArithmeticError) as error:
            assert ": " in str(error)


def test_a_convolution_takes_images_of_other_sizes_than_it_declares(tmp_path):
    layer, x = paddle.nn.Conv2D(3, 2, 3, bias_attr=False), X[:, :3]
    paddle.jit.save(layer, tmp_path / "open", [paddle.static.InputSpec([1, 3, 8, 8])])
    np.testing.assert_allclose(run_predictor(tmp_path / "open", [x])[0], layer(paddle.to_tensor(x)).numpy(), atol=1e-5)
    paddle.jit.save(lambda x: layer(x).reshape([1, -1]), tmp_path / "fixed", [paddle.static.InputSpec([1, 3, 8, 8])])
    with pytest.raises(ValueError, match=r"the model takes \[1, 3, 8, 8\]"):
        run_predictor(tmp_path / "fixed", [x])


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    run_on_paddle(paddle_expressions.__file__, folder)
    return folder


@needs_paddle
@pytest.mark.parametrize("line", paddle_expressions.LINES)
def test_paddles_export_gives_its_eager_results(line, exports):
    prefix = exports / str(paddle_expressions.LINES.index(line))
    assert differences(prefix, run_loaded) == differences(prefix, run_predictor) == []
