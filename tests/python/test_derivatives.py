"""Jacobians, Hessians, hooks on saved tensors, PyLayer's higher derivatives and recomputation."""

import weakref

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.autograd import PyLayer, hessian, jacobian, saved_tensors_hooks
from sampan.distributed import fleet
from sampan.distributed.fleet.utils import recompute
from sampan.incubate import autograd as functional
from sampan.nn import functional as F

RNG = np.random.default_rng(0)
A, X, BATCH = RNG.standard_normal((4, 3)), RNG.standard_normal(3), RNG.standard_normal((5, 3))


def variable(values):
    return paddle.to_tensor(values, stop_gradient=False)


def close(found, expected):
    assert list(found.shape) == list(np.shape(expected))
    np.testing.assert_allclose(found.numpy(), expected, rtol=1e-9, atol=1e-12)


def waves(x):
    return paddle.sin(x @ paddle.to_tensor(A.T))


def waves_jacobian(x):
    return np.cos(x @ A.T)[..., None] * A


def waves_sum_hessian(x):
    return -np.einsum("...m,mi,mj->...ij", np.sin(x @ A.T), A, A)


@pytest.mark.parametrize("key", [np.s_[:], 1, -1, np.s_[1, 2], np.s_[::-2, 1:], np.s_[:, 0], np.s_[..., 1], np.s_[2:2]])
@pytest.mark.parametrize("batch_axis", [None, 0])
def test_jacobians_and_hessians_index_like_arrays(key, batch_axis):
    point = X if batch_axis is None else BATCH
    x = variable(point)
    close(jacobian(waves(x), x, batch_axis)[key], waves_jacobian(point)[key])
    close(hessian(waves(x).sum(-1), x, batch_axis)[key], waves_sum_hessian(point)[key])
    close(functional.Jacobian(waves, x, batch_axis == 0)[key], waves_jacobian(point)[key])
    close(functional.Hessian(lambda x: waves(x).sum(-1), x, batch_axis == 0)[key], waves_sum_hessian(point)[key])


def test_a_row_costs_one_backward_pass_once():
    x, passes = variable(X), []
    y = waves(x)
    y.register_hook(passes.append)
    rows = jacobian(y, x)
    with paddle.no_grad():
        close(rows[2], waves_jacobian(X)[2])
    assert rows[2, 1].shape == [] and len(passes) == 1
    close(2 * rows - rows @ paddle.eye(3, dtype="float64"), waves_jacobian(X))
    assert len(passes) == 4
    with pytest.raises(IndexError, match="row 4"):
        rows[4]


def test_blocks_scalars_unused_inputs_and_third_derivatives():
    a, b, unused = variable(X), variable(np.float64(2)), variable(X)
    (aa, ab, au), (ba, bb, _), _ = hessian((a**3).sum() * b**2, [a, b, unused])
    close(aa[:], np.diag(24 * X))
    close(ab[:], 12 * X**2)
    close(ba[:], 12 * X**2)
    close(bb + 0, 2 * (X**3).sum())
    close(au[:], np.zeros((3, 3)))
    close(jacobian(aa[0], a)[:], np.diag([24.0, 0, 0]))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: jacobian(x, x),
        lambda x: jacobian(x, x, 1),
        lambda x: hessian(x, x, 0),
        lambda x: jacobian(x[:2], x, 0),
    ],
)
def test_shapes_without_a_meaning_are_refused(call):
    with pytest.raises(ValueError, match=r"jacobian|hessian"):
        call(variable(BATCH))


def test_products_with_the_jacobian_nest():
    x, v, u = paddle.to_tensor(X), BATCH[0], A[:, 0]
    close(functional.jvp(waves, x, paddle.to_tensor(v))[1], waves_jacobian(X) @ v)
    close(functional.vjp(waves, x, paddle.to_tensor(u))[1], u @ waves_jacobian(X))
    close(functional.jvp(lambda x: functional.vjp(waves, x)[1], x, paddle.to_tensor(v))[1], waves_sum_hessian(X) @ v)
    x = variable(X)
    close(functional.forward_grad(waves(x), x), waves_jacobian(X).sum(1))
    close(functional.vjp(lambda a, b: a * b**2, [x, x])[1][0], X**2)
    with pytest.raises(ValueError, match="jvp"):
        functional.jvp(waves, x, paddle.to_tensor(u))


def test_jvp_of_a_complex_function():
    z, v = X + 1j * X[::-1], BATCH[0] + 1j * BATCH[1]
    close(functional.jvp(lambda z: z * z * z, paddle.to_tensor(z), paddle.to_tensor(v))[1], 3 * z**2 * v)


class TimesExp(PyLayer):
    @staticmethod
    def forward(ctx, x):
        power = x.exp()
        ctx.save_for_backward(x, power)
        return x * power, power

    @staticmethod
    def backward(ctx, product_grad, power_grad):
        x, power = ctx.saved_tensor()
        return (product_grad * (1 + x) + power_grad) * power


def assert_three_derivatives(y, x):
    for order in (1, 2, 3):
        (y,) = paddle.grad(y, x, create_graph=True)
        close(y, (X + order) * np.exp(X))


def test_a_py_layer_has_higher_derivatives_through_saved_inputs_and_outputs():
    x = variable(X)
    assert_three_derivatives(TimesExp.apply(x)[0], x)


@pytest.mark.parametrize(("consistent", "expected"), [(True, paddle.float16), (False, paddle.float32)])
def test_a_py_layer_may_take_gradients_wider_than_its_output(consistent, expected):
    seen = []

    class Cast(PyLayer):
        @staticmethod
        def forward(ctx, x, dtype):
            ctx.set_grad_in_dtype_consistent(consistent)
            return x.astype(dtype)

        @staticmethod
        def backward(ctx, grad):
            seen.append(grad.dtype)
            return grad

    x = variable(X)
    half = Cast.apply(x, "float16")
    (half[:1].sum() + Cast.apply(half, "float32").sum() + half[1:].sum() + half.sum()).backward()
    assert seen == [paddle.float32, expected]
    close(x.grad, [3, 3, 3])


@pytest.mark.parametrize("function", [lambda x: x * x.exp(), lambda x: TimesExp.apply(x)[0]])
def test_hooks_hold_what_is_saved_for_every_order(function):
    x, packed = variable(X), []

    def pack(tensor):
        packed.append(tensor.numpy())
        return len(packed) - 1

    with saved_tensors_hooks(pack, lambda index: paddle.to_tensor(packed[index])):
        y = function(x)
    count = len(packed)
    assert_three_derivatives(y, x)
    assert len(packed) == count >= 2


def test_a_wrong_unpacked_tensor_is_refused():
    x = variable(X)
    for wrong, error in ((paddle.ones([2]), ValueError), (None, TypeError)):
        with saved_tensors_hooks(lambda _, wrong=wrong: wrong, lambda held: held):
            y = x.exp()
        with pytest.raises(error, match="unpack"):
            y.backward()


def test_grad_fn_walks_the_graph():
    x = variable(X)
    node = (x.exp() * 2).grad_fn
    (inner,) = node.next_functions
    names = [step.name() for step in (node, inner, *inner.next_functions)]
    assert names == ["MultiplyGradNode", "ExpGradNode", "GradNodeAccumulation"]
    assert x.grad_fn is None and x.detach().exp().grad_fn is None


def gradients(wrap, half):
    paddle.seed(1)
    np.random.seed(1)
    first, second, x = nn.Linear(3, 8), nn.Linear(8, 3), variable(BATCH.astype("float32"))

    def inner(h):
        return F.dropout(F.gelu(h), 0.5) * np.random.rand()

    def block(inputs, *, factor):
        return {"y": second(wrap(inner, first(inputs[0]))).tanh() * factor}

    with paddle.amp.auto_cast(half, dtype="bfloat16"):
        y = wrap(block, [x], factor=2)["y"]
    before = paddle.rand([2])
    (slope,) = paddle.grad(y, x, create_graph=True)
    slope.square().sum().backward()
    return [t.numpy() for t in (before, slope, x.grad, first.weight.grad, second.bias.grad, paddle.rand([2]))]


@pytest.mark.parametrize("half", [False, True])
def test_recompute_changes_no_gradient_and_no_random_number(half):
    plain = gradients(lambda function, *args, **kwargs: function(*args, **kwargs), half)
    for found, expected in zip(gradients(recompute, half), plain):
        np.testing.assert_array_equal(found, expected)


def test_recompute_frees_what_it_computed_and_runs_once_more():
    w, calls = variable(X), []

    def function(x):
        values = np.exp(X)
        calls.append(weakref.ref(values))
        return (paddle.from_dlpack(values) * w).sin() * x

    y = fleet.recompute(function, paddle.to_tensor(X), use_reentrant=False)
    assert calls[0]() is None
    y.backward()
    close(w.grad, np.cos(np.exp(X) * X) * np.exp(X) * X)
    assert [call() for call in calls] == [None, None]


def test_recompute_refuses_changed_arguments_and_changed_functions():
    x, sizes = variable(X) * 1, [2, 3]
    y = recompute(paddle.exp, x)
    x.add_(paddle.ones_like(x))
    with pytest.raises(RuntimeError, match=r"recompute.*changed in place"):
        y.backward()
    with pytest.raises(RuntimeError, match="same each time"):
        recompute(lambda x: x[: sizes.pop()].exp(), x).backward()


def test_recompute_sequential():
    x = variable(X)
    y = fleet.recompute_sequential({"segments": 2}, nn.Sequential(*(nn.Tanh() for _ in range(5))), x)
    close(paddle.grad(y, x)[0], paddle.grad(x.tanh().tanh().tanh().tanh().tanh(), x)[0].numpy())
