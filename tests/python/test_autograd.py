import gc
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sampan as paddle


def variable(values, dtype="float64"):
    return paddle.to_tensor(values, dtype, stop_gradient=False)


def test_gradients_add_up_over_uses_and_over_passes():
    x = variable([1, 2])
    (x * x + x).sum().backward()
    (3 * x).backward(paddle.to_tensor([1.0, 10.0], "float64"))
    assert x.grad.tolist() == [6, 35]


def test_stored_gradients_share_memory_with_nothing():
    x, y, seed = variable([1, 2]), variable([3, 4]), paddle.ones([2], "float64")
    for _ in range(2):
        (x + y).backward(seed)
    assert (x.grad.tolist(), y.grad.tolist(), seed.tolist()) == ([2, 2], [2, 2], [1, 1])
    first, second = paddle.grad(x + y, [x, y], seed)
    first.scale_(5)
    assert (second.tolist(), seed.tolist()) == ([1, 1], [1, 1])


def test_a_gradient_has_its_leafs_dtype_and_shape():
    narrow, wide = variable([[1], [2]], "float16"), variable([1, 2, 3], "float64")
    (narrow * wide).sum().backward()
    assert (narrow.grad.dtype, narrow.grad.tolist(), wide.grad.tolist()) == (paddle.float16, [[6], [6]], [3, 3, 3])


def test_derivatives_of_high_order():
    x = variable([0.3, -1.2])
    y = paddle.sin(2 * x) + paddle.exp(x) * x
    for order in range(1, 8):
        (y,) = paddle.grad(y.sum(), x, create_graph=True)
        at = x.numpy()
        assert_allclose(y.numpy(), 2**order * np.sin(2 * at + order * np.pi / 2) + np.exp(at) * (at + order))


def test_mixed_partial_derivatives_through_broadcasting():
    row, column = variable([1, 2, 3]), variable([[2], [5]])
    (by_row,) = paddle.grad((row**3 * column**2).sum(), row, create_graph=True)
    assert paddle.grad(by_row.sum(), column)[0].tolist() == [[42 * 4], [42 * 10]]


def test_powers_are_differentiable_at_zero():
    x = variable([0.0])
    y, derivatives = x**3, []
    for _ in range(5):
        (y,) = paddle.grad(y, x, create_graph=True)
        derivatives.append(y.item())
    assert derivatives == [0, 0, 6, 0, 0]


def test_grad_stores_nothing_and_reaches_inner_tensors():
    x = variable([2])
    inner = x * 3
    assert [g.item() for g in paddle.grad(inner * inner, [inner, x])] == [12, 36]
    assert x.grad is None


def test_unused_inputs_and_no_grad_vars():
    x, unused = variable([2]), variable([1])
    with pytest.raises(ValueError, match="grad: input 1 does not affect the outputs"):
        paddle.grad(x * 2, [x, unused])
    assert paddle.grad(x * 2, [x, unused], allow_unused=True)[1] is None
    frozen = x * 5
    assert paddle.grad(frozen * x, x, no_grad_vars=frozen)[0].item() == 10


def test_a_second_pass_needs_retain_graph():
    x = variable([2])
    y = x.exp()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match=r"exp: .*retain_graph"):
        y.backward()
    assert_allclose(x.grad.item(), 2 * np.exp(2))


def test_saved_tensors_are_freed_during_the_pass():
    memory = np.ones(3)
    alive = weakref.ref(memory)
    x = variable([1, 2, 3])
    inner = x + 1
    y = (inner * paddle.from_dlpack(memory)).sum()
    del memory
    seen = []
    inner.register_hook(lambda _: seen.append(alive() is not None))
    assert alive() is not None
    y.backward()
    assert seen == [False]


@pytest.mark.parametrize("step", [lambda y: y * 1.0, lambda y: y.reshape([1])], ids=["ops", "views"])
def test_a_long_chain_is_run_and_freed_without_recursion(step):
    y = x = variable([1])
    for _ in range(100_000):
        y = step(y)
    y.backward()
    del y
    assert x.grad.item() == 1


def test_stop_gradient_and_detach_cut_the_graph():
    x = variable([2])
    cut = x * 3
    cut.stop_gradient = True
    (cut * x + x.detach() * x).backward()
    assert x.grad.item() == 8


def test_a_view_can_become_a_leaf():
    x = paddle.arange(4, dtype="float32").reshape([2, 2])
    x.stop_gradient = False
    (x * x).sum().backward()
    assert x.is_leaf and x.grad.tolist() == [[0, 2], [4, 6]]


def test_a_cleared_gradient_is_zeros_or_none():
    x, unused = variable([1, 2]), variable([1])
    for look in (False, True):
        (x * 3).sum().backward()
        assert x.grad.tolist() == [3, 3]
        x.clear_grad()
        x.clear_grad()
        assert not look or x.grad.tolist() == [0, 0]
    x.clear_gradient(False)
    unused.clear_grad()
    assert x.grad is None and unused.grad is None


def test_overlapping_slices_add_their_gradients():
    x = variable(np.zeros((3, 2)))
    sum((i + 1) * part.sum() for i, part in enumerate([x[0], x[:2], x.T[1], x[::-2, 0]])).backward()
    assert x.grad.tolist() == [[7, 6], [2, 5], [4, 3]]


def test_retain_grads():
    x = variable([2])
    kept, dropped = x * 2, x * 3
    kept.retain_grads()
    (kept * dropped).backward()
    assert (kept.grad.item(), dropped.grad) == (6, None)


def test_hooks_run_in_order_and_can_be_removed():
    x = variable([1])
    doubling = x.register_hook(lambda g: g * 2)
    x.register_hook(lambda g: g + 1)
    (x * 3 + x).backward()
    assert x.grad.item() == 9
    assert doubling.remove() and not doubling.remove()
    assert paddle.grad(x * 3, x)[0].item() == 4


def test_a_hook_that_writes_its_argument_changes_no_other_gradient():
    x, y = variable([1]), variable([1])
    y.register_hook(lambda g: g.scale_(7))
    (x + y).backward()
    assert (x.grad.item(), y.grad.item()) == (1, 7)


def test_hook_errors():
    with pytest.raises(RuntimeError, match="register_hook"):
        paddle.ones([1]).register_hook(print)
    x = variable([1, 2])
    x.register_hook(lambda g: g[:1])
    with pytest.raises(ValueError, match=r"register_hook: .* \[2\] .* \[1\]"):
        x.sum().backward()


def test_a_cycle_through_a_hook_is_collected():
    def make():
        x = variable([1])
        x.register_hook(lambda g: g * x)
        return weakref.ref(x)

    alive = make()
    gc.collect()
    assert alive() is None


def test_grad_mode_in_all_its_forms():
    x = variable([1])

    @paddle.no_grad()
    def called():
        return x * 2

    @paddle.no_grad
    def generated():
        yield x * 2
        yield x * 2

    assert called().stop_gradient
    assert [(y.stop_gradient, paddle.is_grad_enabled()) for y in generated()] == [(True, True)] * 2
    with paddle.no_grad():
        with paddle.enable_grad():
            assert not (x * 2).stop_gradient
        seen = []
        thread = threading.Thread(target=lambda: seen.append(paddle.is_grad_enabled()))
        thread.start()
        thread.join()
        assert seen == [True] and not paddle.is_grad_enabled()
    with paddle.set_grad_enabled(False):
        assert (x * 2).stop_gradient
    assert paddle.is_grad_enabled()


class ScaledPair(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x, factor, y):
        ctx.save_for_backward(x, y)
        ctx.factor = factor
        return x * y * factor, "label", x + y

    @staticmethod
    def backward(ctx, product, total):
        x, y = ctx.saved_tensor()
        return product * y * ctx.factor + total, product * x * ctx.factor + total


def test_py_layer():
    x, y = variable([2]), variable([3])
    product, label, _ = ScaledPair.apply(x, 10, y=y)
    product.backward()
    assert (label, x.grad.item(), y.grad.item()) == ("label", 30, 20)
    with pytest.raises(RuntimeError, match=r"ScaledPair\.backward: .*retain_graph"):
        product.backward()


def test_py_layer_is_differentiable_twice_through_its_saved_inputs():
    x, y = variable([2]), variable([3])
    (slope,) = paddle.grad(ScaledPair.apply(x, 10, y)[0], x, create_graph=True)
    assert paddle.grad(slope, y)[0].item() == 10


def test_py_layer_context_options():
    class Split(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, parts):
            ctx.set_materialize_grads(False)
            constant = parts[0] * 0
            ctx.mark_non_differentiable(constant)
            return parts[0], parts[1], constant

        @staticmethod
        def backward(ctx, first, second, constant):
            assert second is None and constant is None
            return [first * 4, None]

    x, y = variable([1]), variable([1])
    first, _, constant = Split.apply([x, y])
    first.backward()
    assert constant.stop_gradient and x.is_leaf and (x.grad.item(), y.grad) == (4, None)


@pytest.mark.parametrize(
    ("result", "error", "message"),
    [
        (lambda g: (g, g), ValueError, "each of the 1 tensor inputs"),
        (lambda g: g[:1], ValueError, r"is \[2\] but its gradient is \[1\]"),
        (lambda g: 1.0, TypeError, "expected a Tensor"),
        (lambda g: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_wrong_py_layer_backward_is_named(result, error, message):
    class Wrong(paddle.autograd.PyLayer):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, grad: result(grad))

    with pytest.raises(error, match=message):
        Wrong.apply(variable([1, 2])).sum().backward()
    assert paddle.is_grad_enabled()


def test_a_py_layer_that_saves_its_output_leaks_nothing():
    contexts = []

    class Exp(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            contexts.append(weakref.ref(ctx))
            ctx.save_for_backward(y := x.exp())
            return y

    Exp.apply(variable([1]))
    assert contexts[0]() is None


def random_view(rng, x):
    kind, shape = rng.integers(4), list(x.shape)
    if kind == 0 and shape:
        order = [int(axis) for axis in rng.permutation(len(shape))]
        return lambda t: t.transpose(order)
    if kind == 1 and shape:
        index = (slice(None),) * int(rng.integers(len(shape))) + (slice(None, None, int(rng.choice([-1, 2, -2]))),)
        return lambda t: t[index]
    if kind == 2 and len(shape) > 1:
        return lambda t: t[-1]
    return lambda t: t[None]


def run_writes(seed, start, weights):
    """The same seeded views and writes on NumPy arrays or on tensors. The result is affine in each argument."""
    rng, views = np.random.default_rng(seed), [start * 1]
    for step in range(12):
        view = views[rng.integers(len(views))]
        action = rng.integers(4)
        if action < 2:
            views.append(random_view(rng, view)(view))
        elif action == 2:
            view[...] = view * 2 + weights[step]
        else:
            view[0] = view[-1] if rng.integers(2) else 3.0
    return sum((view * float(i + 1)).sum() for i, view in enumerate(views))


@pytest.mark.parametrize("start_needs_gradient", [True, False])
@pytest.mark.parametrize("seed", range(25))
def test_writes_through_views_match_numpy_in_value_and_gradient(seed, start_needs_gradient):
    arrays = [np.arange(24.0).reshape(2, 3, 4), np.arange(12.0)]
    tensors = [variable(array) for array in arrays]
    tensors[0].stop_gradient = not start_needs_gradient
    result, expected = run_writes(seed, *tensors), run_writes(seed, *arrays)
    assert result.item() == expected
    result.backward()
    for array, tensor in zip(arrays, tensors):
        slopes = np.zeros_like(array)
        for index in np.ndindex(array.shape) if not tensor.stop_gradient else ():
            array[index] += 1
            slopes[index] = run_writes(seed, *arrays) - expected
            array[index] -= 1
        assert_array_equal(0 if tensor.grad is None else tensor.grad.numpy(), slopes)
