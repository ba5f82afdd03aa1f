import pytest
from oracle import needs_paddle, on_paddle

import sampan as paddle

# What follows the first line of each tensor's text.
BODIES = {
    "paddle.to_tensor(1.5)": "1.50000000",
    "paddle.to_tensor([True, False])": "[True , False]",
    "paddle.to_tensor([-1.5, 10])": "[-1.50000000,  10.       ]",
    "paddle.to_tensor([[1, -2], [300, 4]])": "[[ 1 , -2 ],\n        [300,  4 ]]",
    "paddle.to_tensor([paddle.nan, paddle.inf, -paddle.inf])": "[ nan ,  inf., -inf.]",
    "paddle.to_tensor([1 + 2j, -3.5j])": "[ (1.00000000+2.00000000j), (-0.00000000-3.50000000j)]",
    "paddle.to_tensor([0.375, 2], 'bfloat16')": "[0.37500000, 2.        ]",
    "paddle.zeros([0, 3])": "[]",
    "paddle.zeros([2, 0])": "[[],\n        []]",
    "paddle.ones([2, 1, 2])": "[[[1., 1.]],\n\n        [[1., 1.]]]",
    "paddle.arange(2000)": "[0   , 1   , 2   , ..., 1997, 1998, 1999]",
    "paddle.arange(10, 30)": (
        "[10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,\n        28, 29]"
    ),
    "paddle.zeros([1001, 1], 'int32')": "[" + ",\n        ".join(["[0]"] * 3 + ["..."] + ["[0]"] * 3) + "]",
}


@pytest.fixture
def options():
    yield paddle.set_printoptions
    paddle.set_printoptions(precision=8, threshold=1000, edgeitems=3, sci_mode=False, linewidth=80)


@pytest.mark.parametrize("expression", BODIES)
def test_elements(expression):
    assert str(eval(expression)).partition("\n")[2] == f"       {BODIES[expression]})"


@needs_paddle
def test_the_text_is_paddles():
    expressions = [*BODIES, "paddle.arange(2400.0).reshape([2, 12, 100]) - 5", "paddle.finfo('bfloat16')"]
    assert on_paddle([f"repr({e})" for e in expressions]) == [repr(eval(e)) for e in expressions]


def test_header():
    x = paddle.to_tensor([1.0], stop_gradient=False)
    assert repr(x) == "Tensor(shape=[1], dtype=float32, place=Place(cpu), stop_gradient=False,\n       [1.])"


def test_options(options):
    options(precision=3)
    assert str(paddle.to_tensor([1, 2.5, 1000])).endswith("[1.   , 2.500, 1000.])")
    options(sci_mode=True)
    assert str(paddle.to_tensor([1, 2.5])).endswith("[1.000e+00, 2.500e+00])")
    options(linewidth=30, threshold=5, edgeitems=2)
    assert str(paddle.arange(8) * 100000).endswith("[0     , 100000,\n        ..., 600000,\n        700000])")
    with pytest.raises(TypeError, match="set_printoptions: precision"):
        options(precision="3")


def test_format():
    assert f"{paddle.to_tensor(1.5)} {paddle.to_tensor([1.5]):.2f} {paddle.to_tensor(3):02d}" == "1.5 1.50 03"
    assert f"{paddle.ones([1])}" == str(paddle.ones([1]))


def test_descriptions():
    assert (str(paddle.float32), repr(paddle.float32)) == ("paddle.float32", "<DataType.FLOAT32: 10>")
    assert (repr(paddle.ones([2, 3]).shape), repr(paddle.CPUPlace())) == ("paddle.Size([2, 3])", "Place(cpu)")
    assert repr(paddle.iinfo("int8")) == "paddle.iinfo(min=-128, max=127, bits=8, dtype=int8)"
