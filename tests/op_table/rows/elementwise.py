import operator

import numpy as np
from scipy import special

import sampan as paddle
from op_table import (
    ALL,
    BOOL,
    COMPLEX,
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REALS,
    WIDE_FLOATS,
    Row,
    fixed,
    mask,
    uniform,
)

SPECIAL = [0.0, 1.0, -1.0, 1e-30, 3e-5, -30.0, 80.0, -120.0, 1e30, -1e30, np.inf, -np.inf, np.nan]


def unary(name, reference, dtypes=INEXACT, low=-2.0, high=2.0, **options):
    inputs = [uniform(3, 17, low=low, high=high)]
    return Row(name, getattr(paddle, name), reference, inputs, dtypes=dtypes, any_shape=True, **options)


def binary(name, reference, dtypes=NUMBERS, low=-2.0, **options):
    call = getattr(paddle, name)
    alike = [uniform(3, 17, low=low), uniform(3, 17, low=low)]
    broadcast = [uniform(2, 1, 3, 9, low=low), uniform(4, 3, 1, low=low)]
    return [
        Row(name, call, reference, alike, dtypes=dtypes, any_shape=True, **options),
        Row(f"{name}/broadcast", call, reference, broadcast, dtypes=dtypes, empty=[(0, 1, 3), (2, 1)], **options),
    ]


def expression(name, function, dtypes=NUMBERS, low=-2.0, **options):
    """For code that reads the same on tensors and on arrays."""
    return Row(name, function, function, [uniform(3, 17, low=low)], dtypes=dtypes, any_shape=True, **options)


def at_special_values(name, call, reference):
    """Each value is a result of its own, so that it is compared at its own scale."""
    return Row(
        f"{name}/special",
        lambda x: call(x).unstack(num=len(SPECIAL)),
        lambda x: list(reference(x).astype("float32")),
        [fixed(np.array(SPECIAL, "float32"))],
        dtypes=["float32"],
    )


def predicate(name, reference):
    inputs = [fixed(SPECIAL, follows_dtype=True)]
    return Row(name, getattr(paddle, name), reference, inputs, dtypes=WIDE_FLOATS, order=0)


ROWS = [
    unary("abs", np.abs, NUMBERS),
    unary("neg", np.negative, NUMBERS),
    unary("sign", np.sign, REALS),
    unary("square", np.square, NUMBERS),
    unary("reciprocal", lambda x: 1 / x, low=0.3),
    unary("floor", np.floor, REALS),
    unary("ceil", np.ceil, REALS),
    unary("round", np.round, REALS),
    unary("trunc", np.trunc, REALS),
    unary("frac", lambda x: x - np.trunc(x), FLOATS),
    unary("sqrt", np.sqrt, INEXACT + ("int64",), low=0.1),
    unary("rsqrt", lambda x: 1 / np.sqrt(x), low=0.2),
    unary("exp", np.exp, INEXACT + ("int32",)),
    unary("expm1", np.expm1),
    unary("log", np.log, low=0.2),
    unary("log1p", np.log1p, low=-0.7),
    unary("log2", np.log2, INEXACT + ("int64",), low=0.2),
    unary("log10", np.log10, low=0.2),
    unary("logit", special.logit, FLOATS, low=0.1, high=0.9),
    unary("sin", np.sin),
    unary("cos", np.cos),
    unary("tan", np.tan, low=-1.2, high=1.2),
    unary("asin", np.arcsin, low=-0.9, high=0.9),
    unary("acos", np.arccos, low=-0.9, high=0.9),
    unary("atan", np.arctan, low=-1.5, high=1.5),
    unary("sinh", np.sinh),
    unary("cosh", np.cosh),
    unary("tanh", np.tanh),
    unary("erf", special.erf, FLOATS),
    unary("conj", np.conj),
    unary("real", np.real),
    unary("imag", np.imag, COMPLEX),
    unary("angle", np.angle, COMPLEX),
    unary("deg2rad", np.deg2rad, FLOATS + ("int64",)),
    unary("rad2deg", np.rad2deg, FLOATS),
    unary("clone", np.copy, ALL),
    unary("logical_not", np.logical_not, ALL, order=0),
    unary("bitwise_not", np.invert, BOOL + INTEGERS),
    *(
        at_special_values(name, getattr(paddle, name), getattr(np, name))
        for name in [
            "abs",
            "sign",
            "floor",
            "ceil",
            "round",
            "trunc",
            "sqrt",
            "exp",
            "expm1",
            "log",
            "log1p",
            "log2",
            "sin",
            "cos",
            "tanh",
            "reciprocal",
        ]
    ),
    at_special_values("rsqrt", paddle.rsqrt, lambda x: 1 / np.sqrt(x)),
    at_special_values("erf", paddle.erf, special.erf),
    at_special_values("maximum", lambda x: paddle.maximum(x, x.flip(0)), lambda x: np.maximum(x, x[::-1])),
    at_special_values("minimum", lambda x: paddle.minimum(x, x.flip(0)), lambda x: np.minimum(x, x[::-1])),
    at_special_values("fmax", lambda x: paddle.fmax(x, x.flip(0)), lambda x: np.fmax(x, x[::-1])),
    at_special_values("clip", lambda x: x.clip(-1, 2), lambda x: x.clip(-1, 2)),
    at_special_values("nan_to_num", lambda x: x.nan_to_num(1, 2, 3), lambda x: np.nan_to_num(x, True, 1, 2, 3)),
    at_special_values("isclose", lambda x: x.isclose(x * 1.000001), lambda x: np.isclose(x, x * 1.000001)),
    predicate("isnan", np.isnan),
    predicate("isinf", np.isinf),
    predicate("isfinite", np.isfinite),
    *binary("add", np.add),
    *binary("subtract", np.subtract),
    *binary("multiply", np.multiply),
    *binary("divide", np.divide, low=0.3),
    *binary("floor_divide", np.floor_divide, INTEGERS + WIDE_FLOATS, order=0),
    *binary("remainder", np.remainder, INTEGERS + WIDE_FLOATS),
    *binary("pow", np.power, INEXACT + ("int32", "int64"), low=0.3),
    *binary("maximum", np.maximum, REALS),
    *binary("minimum", np.minimum, REALS),
    *binary("fmax", np.fmax, REALS),
    *binary("fmin", np.fmin, REALS),
    *binary("atan2", np.arctan2, FLOATS),
    *binary("complex", lambda real, imag: real + 1j * imag, WIDE_FLOATS),
    *binary("equal", np.equal, ALL, order=0),
    *binary("not_equal", np.not_equal, ALL, order=0),
    *binary("less_than", np.less, BOOL + REALS, order=0),
    *binary("less_equal", np.less_equal, BOOL + REALS, order=0),
    *binary("greater_than", np.greater, BOOL + REALS, order=0),
    *binary("greater_equal", np.greater_equal, BOOL + REALS, order=0),
    *binary("isclose", np.isclose, NUMBERS, order=0),
    *binary("logical_and", np.logical_and, ALL, order=0),
    *binary("logical_or", np.logical_or, ALL, order=0),
    *binary("logical_xor", np.logical_xor, ALL, order=0),
    *binary("bitwise_and", np.bitwise_and, BOOL + INTEGERS),
    *binary("bitwise_or", np.bitwise_or, BOOL + INTEGERS),
    *binary("bitwise_xor", np.bitwise_xor, BOOL + INTEGERS),
    expression("bitwise_left_shift", lambda x: x << 2, dtypes=INTEGERS),
    expression("bitwise_right_shift", lambda x: x >> 1, dtypes=INTEGERS),
    expression("add/number", lambda x: 2 + x + 1),
    expression("subtract/number", lambda x: 7 - (x - 1)),
    expression("multiply/number", lambda x: 3 * x * 2),
    expression("multiply/self", lambda x: x * x * x, tolerance=2),
    expression("divide/number", lambda x: 3 / x / 2, low=0.3),
    expression("floor_divide/number", lambda x: x // 2, REALS, order=0),
    expression("remainder/number", lambda x: x % 2, REALS),
    expression("pow/square", lambda x: x**2),
    expression("pow/cube", lambda x: x**3),
    expression("pow/root", lambda x: x**0.5, low=0.2),
    expression("pow/negative", lambda x: x**-1.5, INEXACT, low=0.3),
    expression("pow/base", lambda x: 2.0**x, INEXACT),
    expression("abs/operator", lambda x: operator.abs(-x), INEXACT),
    expression("clip", lambda x: x.clip(0, 1), REALS),
    expression("clip/below", lambda x: x.clip(1, None), REALS),
    expression("clip/above", lambda x: x.clip(None, 0.5), REALS),
    expression("round/decimals", lambda x: x.round(1), WIDE_FLOATS),
    Row(
        "clip/tensors",
        paddle.clip,
        np.clip,
        [uniform(3, 17), uniform(1, low=-1, high=-0.5), uniform(1, low=0.5, high=1)],
    ),
    Row("scale", lambda x: x.scale(3, 2), lambda x: x * 3 + 2, [uniform(3, 17)], dtypes=NUMBERS, any_shape=True),
    Row("scale/bias_first", lambda x: x.scale(0.5, 2, False), lambda x: (x + 2) / 2, [uniform(3, 17)]),
    Row("add/alpha", lambda x, y: x.add(y, alpha=2), lambda x, y: x + 2 * y, [uniform(5), uniform(5)], dtypes=NUMBERS),
    Row(
        "divide/trunc",
        lambda x, y: paddle.divide(x, y, rounding_mode="trunc"),
        lambda x, y: np.trunc(x / y),
        [uniform(3, 17), uniform(3, 17)],
        dtypes=INTEGERS + WIDE_FLOATS,
    ),
    Row("lerp", paddle.lerp, lambda x, y, w: x + w * (y - x), [uniform(3, 5), uniform(5), uniform(3, 1)], tolerance=2),
    Row("add_n", lambda *terms: paddle.add_n(terms), lambda *terms: sum(terms), [uniform(3, 5)] * 3, dtypes=NUMBERS),
    Row(
        "where/operands",
        paddle._C.where,
        np.where,
        [mask(3, 17), uniform(3, 17), uniform(17)],
        dtypes=ALL,
        any_shape=True,
    ),
    Row(
        "cast", lambda x: x.astype("complex128").astype(x.dtype), np.copy, [uniform(3, 17)], dtypes=ALL, any_shape=True
    ),
    Row("cast/integer", lambda x: x.astype("int32"), lambda x: x.astype("int32"), [uniform(3, 17)], order=0),
]
