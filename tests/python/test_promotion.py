"""The dtype of a product of two operands."""

import numpy as np
import pytest
from oracle import needs_paddle, on_paddle

import sampan as paddle

# "float32" stands for a vector, "0-d float32" for a 0-d tensor, and anything else for a Python number.
AS_IN_PADDLE = [
    ("float32", "float64", "float64"),
    ("float16", "float32", "float32"),
    ("float16", "bfloat16", "float32"),
    ("float32", "complex64", "complex64"),
    ("float64", "complex64", "complex128"),
    ("int64", "complex64", "complex64"),
    ("bool", "bool", "bool"),
    ("float32", "0-d float64", "float32"),
    ("bfloat16", "0-d float32", "bfloat16"),
    ("float32", "0-d int64", "float32"),
    ("int32", "0-d int64", "int32"),
    ("bool", "0-d int32", "int32"),
    ("int64", "0-d float32", "float32"),
    ("int64", "0-d float64", "float64"),
    ("complex64", "0-d complex128", "complex64"),
    ("0-d float32", "0-d float64", "float64"),
    ("0-d int64", "0-d float32", "float32"),
    ("bool", True, "bool"),
    ("bool", 2, "int64"),
    ("bool", 2.0, "float32"),
    ("uint8", 2, "uint8"),
    ("int32", 2, "int32"),
    ("int64", 2.0, "float32"),
    ("float16", 2.0, "float16"),
    ("bfloat16", 2, "bfloat16"),
    ("float64", 2.0, "float64"),
    ("float32", 2j, "complex64"),
    ("float64", 2j, "complex128"),
]
REFUSED_BY_PADDLE = [
    ("float32", "int64", "float32"),
    ("float16", "int32", "float16"),
    ("int32", "int64", "int64"),
    ("uint8", "int8", "int16"),
    ("bool", "float32", "float32"),
]


def source(operand):
    if not isinstance(operand, str):
        return repr(operand)
    return f"paddle.ones({[] if operand.startswith('0-d') else [2]}, '{operand.split()[-1]}')"


@pytest.mark.parametrize("left, right, dtype", AS_IN_PADDLE + REFUSED_BY_PADDLE)
def test_product(left, right, dtype):
    x, y = eval(source(left)), eval(source(right))
    assert (x * y).dtype == (y * x).dtype == getattr(paddle, dtype)


@needs_paddle
def test_the_table_is_paddles():
    found = on_paddle([f"str(({source(left)} * {source(right)}).dtype)" for left, right, _ in AS_IN_PADDLE])
    assert found == [f"paddle.{dtype}" for _, _, dtype in AS_IN_PADDLE]


def test_numpy_operands_on_either_side():
    x = paddle.ones([2])
    assert (np.float32(2) * x).dtype == (x * np.float64(2)).dtype == paddle.float32
    assert (np.array([1.0, 2.0]) - x).tolist() == [0, 1]
    assert (np.eye(2) @ x).tolist() == (x @ np.eye(2)).tolist() == [1, 1]


def test_int64_is_exact():
    big = 2**62 + 1
    x = paddle.to_tensor([big])
    results = [x + 2, x - big, x // 3, x % 10, x.clip(0, None), x.scale(1, 2), paddle.full([1], big, "int64")]
    assert [result.item() for result in results] == [big + 2, 0, big // 3, big % 10, big, big + 2, big]
    assert (x == big - 1).tolist() == [False]
    assert paddle.arange(big, big + 2).tolist() == [big, big + 1]


def test_a_number_outside_the_dtype_compares_by_value():
    x = paddle.to_tensor([0, 255], "uint8")
    assert ((x < 256).tolist(), (x > -1).tolist(), (x == 256).tolist()) == ([True, True], [True, True], [False, False])


def test_gradients_return_in_each_operands_dtype():
    x, y = (paddle.ones([2], dtype, requires_grad=True) for dtype in ("float16", "float64"))
    (x * y).sum().backward()
    assert (x.grad.dtype, y.grad.dtype) == (paddle.float16, paddle.float64)


def test_the_default_dtype_is_that_of_python_floats_and_of_integer_division():
    paddle.set_default_dtype("float64")
    try:
        made = [paddle.to_tensor(1.0), paddle.ones([1]), paddle.arange(2.0), paddle.arange(2) / 2]
        assert {x.dtype for x in made} == {paddle.float64}
        assert paddle.to_tensor(1j).dtype == paddle.complex128
        assert paddle.get_default_dtype() == "float64"
    finally:
        paddle.set_default_dtype("float32")


def test_logarithms_are_exact_at_powers_of_their_base():
    for dtype in ("float32", "float64"):
        assert paddle.to_tensor([2.0**n for n in range(-40, 40)], dtype).log2().tolist() == list(range(-40, 40))
        assert paddle.to_tensor([10.0**n for n in range(11)], dtype).log10().tolist() == list(range(11))
