"""The names that most programs use exist, take Paddle 3.3.1's parameters, and name themselves in their errors."""

import functools
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F

# Each line: a name, its positional parameters (without a method's own tensor), and after * its keyword-only ones.
LINES = Path(__file__).with_name("core_api.txt").read_text().splitlines()


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.split()[0])
def test_name_has_paddles_parameters(line):
    (name, *positional), keyword_only = (part.split() for part in line.partition("*")[::2])
    target = functools.reduce(getattr, name.split("."), paddle)
    if positional or keyword_only:
        ours = list(inspect.signature(target).parameters.values())[name.startswith("Tensor.") :]
        assert [p.name for p in ours if p.kind <= p.POSITIONAL_OR_KEYWORD][: len(positional)] == positional
        assert set(keyword_only) <= {p.name for p in ours}


def required(function):
    parameters = inspect.signature(function).parameters.values()
    return [p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]


FUNCTIONS = {
    f"{module.__name__}.{name}": function
    for module in (paddle.tensor, F)
    for name in module.__all__
    if inspect.isfunction(function := getattr(module, name))
    and function.__name__ == name
    and [p.annotation for p in required(function)[:1]] == ["Tensor"]
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_none_for_a_tensor_names_the_function(name):
    function = FUNCTIONS[name]
    others = [paddle.ones([2, 3]) if "Tensor" in p.annotation else 1 for p in required(function)[1:]]
    with pytest.raises((TypeError, ValueError), match=f"^{function.__name__}: "):
        function(None, *others)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda x: F.mse_loss(x, x.T), ValueError, r"mse_loss: .*\[2, 3\] and \[3, 2\]"),
        (lambda x: F.cross_entropy(x, [0, 1]), TypeError, "cross_entropy: expected a Tensor for label, got list"),
        (lambda x: paddle.hstack([x, None]), TypeError, "hstack: .*NoneType"),
        (lambda x: x.amax(7), ValueError, "amax: .*axis 7"),
        (lambda x: paddle.eye(10**7), MemoryError, "eye: .*10000000"),
        (lambda x: paddle.zeros([2**32] * 2), MemoryError, "zeros: .*4294967296"),
        (lambda x: x << 1, TypeError, "bitwise_left_shift: .*float32"),
        (lambda x: paddle.seed(None), TypeError, "seed: .*None"),
        (bool, ValueError, r"bool: .*any\(\)"),
    ],
)
def test_errors_name_the_function_that_was_called(call, error, message):
    with pytest.raises(error, match=f"^{message}"):
        call(paddle.ones([2, 3]))


def test_wrapped_functions_pickle():
    assert pickle.loads(pickle.dumps(F.log_softmax)) is F.log_softmax


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64", "uint64"])
def test_shifts_match_numpy(dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.min + 5, 0, 1, 77, limits.max], dtype)[:, None]
    counts = np.arange(limits.bits + 3, dtype=dtype)
    x, y = paddle.to_tensor(values), paddle.to_tensor(counts)
    unsigned = f"uint{limits.bits}"
    assert (x << y).tolist() == (values << counts).tolist()
    assert (x >> y).tolist() == (values >> counts).tolist()
    logical = (values.view(unsigned) >> counts.view(unsigned)).view(dtype)
    assert paddle.bitwise_right_shift(x, y, is_arithmetic=False).tolist() == logical.tolist()


def test_shifts_take_numbers():
    x = paddle.to_tensor([-8, 3], "int8")
    assert ((x << 1).tolist(), (x >> -1).tolist(), (1 << x).tolist()) == ([-16, 6], [-1, 0], [0, 8])
    assert (x << 1).dtype == (64 >> x).dtype == paddle.int8


@pytest.mark.parametrize("matrix", [np.zeros((2, 3)), np.eye(3) * 2, np.diag([1, 1 - 1e-6]), np.ones((4, 2))])
def test_spectral_norm_with_equal_singular_values(matrix):
    x = paddle.to_tensor(matrix, stop_gradient=False)
    norm = paddle.norm(x, 2, [0, 1])
    assert norm.item() == pytest.approx(np.linalg.norm(matrix, 2), rel=1e-9)
    assert paddle.grad(norm, x)[0].isfinite().all()


def test_random_fills_take_what_paddles_take():
    assert paddle.zeros([2]).bernoulli_(paddle.to_tensor([-0.5, 1.5])).tolist() == [0, 1]
    assert paddle.randint_like(paddle.zeros([3], "bool"), 2, 5).tolist() == [True] * 3
