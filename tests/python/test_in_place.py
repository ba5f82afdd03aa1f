import inspect

import numpy as np
import pytest

import sampan as paddle
from sampan.tensor import twins

ARGUMENTS = {
    "cast_": ["float64"],
    "clamp_": [0.3, 0.6],
    "clip_": [0.3, 0.6],
    "multigammaln_": [1],
    "polygamma_": [1],
    "renorm_": [2, 0, 0.5],
    "reshape_": [[3, 2]],
    "scale_": [2.0, 1.0],
    "transpose_": [[1, 0]],
    "unsqueeze_": [0],
}


def values(name, seed):
    array = np.random.default_rng(seed).uniform(0.1, 0.9, (2, 3))
    if name == "masked_scatter_" and seed == 1:
        return paddle.to_tensor(array > 0.5)
    if name.startswith(("bitwise", "gcd", "lcm")):
        return paddle.to_tensor(array * 100, "int32")
    return paddle.to_tensor(array, "float32", stop_gradient=False)


@pytest.mark.parametrize("name", twins.__all__)
def test_a_twin_gives_the_values_and_gradients_of_its_function(name):
    function = getattr(paddle, name[:-1])
    required = [p for p in inspect.signature(function).parameters.values() if p.default is p.empty]
    outcomes = []
    for call in (function, getattr(paddle.Tensor, name)):
        leaves = [values(name, seed) for seed in range(1 if name in ARGUMENTS else len(required))]
        x = leaves[0].clone()
        result = call(x, *ARGUMENTS.get(name, leaves[1:]))
        assert (result is x) == (call is not function)
        if not result.stop_gradient:
            (result * result).sum().backward()
        gradients = [np.zeros(leaf.shape) if leaf.grad is None else leaf.grad.numpy() for leaf in leaves]
        outcomes.append([result.numpy().astype("float64"), *gradients])
    for want, got in zip(*outcomes):
        np.testing.assert_allclose(got, want, rtol=1e-6)


def test_operands_may_overlap_the_destination():
    x = paddle.arange(4.0).reshape([2, 2])
    assert x.add_(x.T).tolist() == [[0, 3], [3, 6]]
    y = paddle.arange(50.0)
    y[1:].copy_(y[:-1])
    assert y.tolist() == [0, *range(49)]


def test_a_comparison_in_place_leaves_booleans():
    x = paddle.arange(3.0)
    assert x.less_than_(paddle.ones([3])).dtype == x.dtype == paddle.bool


def test_augmented_assignment_makes_a_new_tensor():
    x = y = paddle.ones([2])
    y += 1
    assert (x.tolist(), y.tolist()) == ([1, 1], [2, 2])


def test_a_leaf_that_needs_a_gradient_is_written_only_outside_autograd():
    x = paddle.ones([2], requires_grad=True)
    for write in (lambda: x.add_(x), x.zero_, x[0].zero_, x.exp_):
        with pytest.raises((ValueError, RuntimeError), match="leaf"):
            write()
    assert x.tolist() == [1, 1]
    with paddle.no_grad():
        x.scale_(3)
    x.data.add_(paddle.ones([2]))
    assert (x.tolist(), x.stop_gradient, x.is_leaf) == ([4, 4], False, True)


def test_overwriting_a_value_that_backward_needs_is_an_error():
    y = paddle.ones([2], requires_grad=True).exp()
    y.scale_(2)
    with pytest.raises(RuntimeError, match="exp"):
        y.sum().backward()


def test_set_value_between_forward_and_backward_is_no_error():
    x = paddle.ones([2], requires_grad=True)
    y = (x * x).sum()
    x.set_value(np.full(2, 3, "float32"))
    y.backward()
    assert x.grad.tolist() == [6, 6]


def test_a_result_of_another_shape_is_refused_and_nothing_is_written():
    x = paddle.ones([3])
    with pytest.raises(ValueError, match=r"\[2, 3\]"):
        x.add_(paddle.ones([2, 3]))
    assert x.tolist() == [1, 1, 1]


def test_fill_stops_the_gradient_of_what_it_covers():
    x = paddle.ones([3], requires_grad=True)
    y = x * 2
    y[1:].fill_(5)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([2, 5, 5], [2, 0, 0])


def test_out_receives_the_result():
    x, memory = paddle.to_tensor([1.0, 4.0]), paddle.zeros([2, 2])
    row = memory[1]
    assert paddle.sqrt(x, out=row) is row
    assert memory.tolist() == [[0, 0], [1, 2]]
    resized = paddle.empty([0])
    paddle.add(input=x, other=x, alpha=2, out=resized)
    assert resized.tolist() == [3, 12]


def test_gradients_flow_through_out():
    x, out = paddle.ones([2], requires_grad=True), paddle.empty([2])
    paddle.multiply(x, x, out=out)
    out.sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_a_parameter_keeps_its_identity_when_its_memory_is_replaced():
    parameter = paddle.create_parameter([2], "float32")
    name = parameter.name
    parameter.data = paddle.ones([3], "float64")
    assert (parameter.shape, parameter.dtype, parameter.name, parameter.trainable) == ([3], paddle.float64, name, True)
    parameter.get_tensor().set(np.zeros(4, "float32"), paddle.CPUPlace())
    assert np.array(parameter.value().get_tensor()).tolist() == [0] * 4
    paddle.assign(paddle.ones([4]), parameter)
    assert (parameter.tolist(), parameter.is_leaf, parameter.trainable) == ([1] * 4, True, True)
