"""The rules of the less common optimizers against NumPy, sparse steps, and the quasi-Newton methods."""

import numpy as np
import pytest
import scipy.optimize

import sampan as paddle
from sampan import nn
from sampan import optimizer as optimizers
from sampan.incubate import LookAhead, ModelAverage
from sampan.incubate.optimizer.functional import minimize_bfgs, minimize_lbfgs

RNG = np.random.default_rng(0)
START, GRADS, RATE = RNG.standard_normal((3, 4)), RNG.standard_normal((12, 3, 4)), 0.05


def running(values, beta):
    """The mean of all the values with weights that fall off by beta, from a start of zero."""
    return sum((1 - beta) * beta**age * value for age, value in enumerate(reversed(values)))


# Each gives the step at time t from all the gradients so far, and the steps before.
def adagrad(g, steps, p):
    return RATE * g[-1] / (np.sqrt(0.1 + (g**2).sum(0)) + 1e-6)


def adadelta(g, steps, p):
    return (
        RATE * g[-1] * np.sqrt((running([(s / RATE) ** 2 for s in steps], 0.95) + 1e-6) / (running(g**2, 0.95) + 1e-6))
    )


def rmsprop(g, steps, p):
    return RATE * g[-1] / np.sqrt(running(g**2, 0.95) + 1e-6)


def centered_rmsprop(g, steps, p):
    deviation = np.sqrt(running(g**2, 0.95) - running(g, 0.95) ** 2 + 1e-6)
    return RATE * g[-1] / deviation + (0.5 * steps[-1] if steps else 0)


def adamax(g, steps, p):
    peak = np.max([0.999**age * abs(value) for age, value in enumerate(g[::-1])], 0)
    return RATE * running(g, 0.9) / (1 - 0.9 ** len(g)) / peak


def asgd(g, steps, p):
    return RATE * g[-3:].mean(0)


def root_mean_square(g):
    return np.sqrt(running(g**2, 0.999) / (1 - 0.999 ** len(g)))


def nadam(g, steps, p):
    mu = 0.9 * (1 - 0.96 ** (0.004 * np.arange(1, len(g) + 2)) / 2)
    ahead = mu[-1] * running(g, 0.9) / (1 - mu.prod()) + (1 - mu[-2]) * g[-1] / (1 - mu[:-1].prod())
    return RATE * ahead / (root_mean_square(g) + 1e-8)


def radam(g, steps, p):
    t, mean = len(g), running(g, 0.9) / (1 - 0.9 ** len(g))
    rho = 1999 - 2 * t * 0.999**t / (1 - 0.999**t)
    if rho <= 5:
        return RATE * mean
    return RATE * mean * np.sqrt((rho - 4) * (rho - 2) * 1999 / (1995 * 1997 * rho)) / root_mean_square(g)


def lamb(g, steps, p):
    direction = running(g, 0.9) / (1 - 0.9 ** len(g)) / (root_mean_square(g) + 1e-6) + 0.01 * p
    return RATE * direction * np.linalg.norm(p) / np.linalg.norm(direction)


def rprop(g, steps, p):
    rates, last = np.full(p.shape, RATE), 0
    for sign in np.sign(g):
        rates = np.clip(rates * np.choose((sign * last).astype(int) + 1, [0.5, 1, 1.2]), 0.02, 0.07)
        last = np.where(sign * last < 0, 0, sign)
    return rates * last


DECAY = {"weight_decay": 0.1}
RULES = [
    ("Adagrad", {"initial_accumulator_value": 0.1, **DECAY}, adagrad, "moment"),
    ("Adadelta", DECAY, adadelta, "_avg_squared_grad _avg_squared_update"),
    ("RMSProp", DECAY, rmsprop, "momentum mean_square mean_grad"),
    ("RMSProp", {"centered": True, "momentum": 0.5}, centered_rmsprop, "momentum mean_square mean_grad"),
    ("Adamax", DECAY, adamax, "moment inf_norm beta1_pow_acc"),
    ("ASGD", {"batch_num": 3, **DECAY}, asgd, "d y m"),
    ("NAdam", DECAY, nadam, "moment1 moment2 momentum_decay_pow beta2_pow mu_product step"),
    ("RAdam", DECAY, radam, "moment1 moment2 beta1_pow beta2_pow rho step"),
    ("Lamb", {}, lamb, "moment1 moment2 beta1_pow_acc beta2_pow_acc"),
    ("Rprop", {"learning_rate_range": (0.02, 0.07)}, rprop, "prevs learning_rates"),
]


def parameter(values, dtype="float64"):
    w = paddle.to_tensor(values, dtype, stop_gradient=False)
    w.name = "w"
    return w


def follow(optimizer, w, grads):
    for grad in grads:
        w.grad = paddle.to_tensor(grad).astype(w.dtype)
        optimizer.step()


@pytest.mark.parametrize(("kind", "options", "rule", "slots"), RULES)
def test_rule_state_and_resuming(kind, options, rule, slots, tmp_path):
    expected, seen, steps = START, [], []
    for grad in GRADS:
        seen.append(grad + options.get("weight_decay", 0) * expected)
        steps.append(rule(np.array(seen), steps, expected))
        expected = expected - steps[-1]

    for dtype, tolerance in (("float64", 2e-6), ("float32", 1e-4)):
        w = parameter(START, dtype)
        first = getattr(optimizers, kind)(RATE, parameters=[w], **options)
        follow(first, w, GRADS[:7])
        assert set(first.state_dict()) == {f"w_{slot}_0" for slot in slots.split()}
        paddle.save(first.state_dict(), str(tmp_path / "state"))
        # Paddle's files have no count of steps.
        state = {key: x for key, x in paddle.load(str(tmp_path / "state")).items() if key != "w_step_0"}
        second = getattr(optimizers, kind)(RATE, parameters=[w], **options)
        second.set_state_dict(state)
        follow(second, w, GRADS[7:])
        np.testing.assert_allclose(w.numpy(), expected, atol=tolerance)


@pytest.mark.parametrize("kind", sorted({rule[0] for rule in RULES}))
def test_half_scalar_and_empty_parameters(kind):
    params = [parameter(START, "float16"), parameter(1.0), parameter(np.zeros((0, 2))), parameter(START, "float32")]
    optimizer = getattr(optimizers, kind)(RATE, parameters=params)
    for w in params:
        w.grad = paddle.ones_like(w)
    optimizer.step()
    optimizer.set_state_dict(optimizer.state_dict())
    assert float(params[1]) < 1
    np.testing.assert_allclose(params[0].astype("float32").numpy(), params[3].numpy(), atol=2e-3)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("RMSProp", {"rho": -1}), ("NAdam", {"beta2": 1}), ("ASGD", {"batch_num": 0}), ("Rprop", {"etas": (2, 1)})],
)
def test_bad_options_are_named(kind, options):
    with pytest.raises(ValueError, match=f"{kind}: {next(iter(options))}"):
        getattr(optimizers, kind)(RATE, parameters=[parameter(START)], **options)


def trained_table(sparse, kind, looks=False, **options):
    table = nn.Embedding(6, 4, padding_idx=-1, sparse=sparse, weight_attr=nn.initializer.Constant(1.0))
    optimizer = getattr(optimizers, kind)(RATE, parameters=table.parameters(), **options)
    for ids in ([[0, 1], [1, 5]], [[2, 1], [2, 2]]):
        for part in ids:
            table(paddle.to_tensor(part)).square().sum().backward()
            assert not looks or table.weight.grad.shape == [6, 4]
        optimizer.step()
        optimizer.clear_grad()
    return table.weight.numpy()


@pytest.mark.parametrize("looks", [False, True])
@pytest.mark.parametrize("kind", ["SGD", "Adagrad", "Adam", "Momentum"])
@pytest.mark.parametrize("options", [{}, DECAY, {"grad_clip": nn.ClipGradByGlobalNorm(1.0)}])
def test_sparse_gradients_give_the_dense_steps(kind, looks, options):
    np.testing.assert_allclose(trained_table(True, kind, looks, **options), trained_table(False, kind, **options), 1e-6)


@pytest.mark.parametrize("options", [{}, {"looks": True}, {"grad_clip": nn.ClipGradByGlobalNorm(100.0)}])
def test_lazy_adam_leaves_rows_that_were_not_read(options):
    lazy, eager = (trained_table(True, "Adam", lazy_mode=mode, **options) for mode in (True, False))
    np.testing.assert_allclose(lazy[0], 1 - RATE, 1e-6)
    assert (eager[0] < 1 - 1.5 * RATE).all()
    np.testing.assert_allclose(lazy[1:], eager[1:], 1e-6)


def test_a_sparse_table_may_be_tied_hooked_and_differentiated_twice():
    w, ids = parameter(START), paddle.to_tensor([[2, 0, 2]])
    counts = np.array([[1], [0], [2]])
    (slope,) = paddle.grad((nn.functional.embedding(ids, w, sparse=True) ** 3).sum(), w, create_graph=True)
    np.testing.assert_allclose(paddle.grad(slope, w)[0].numpy(), 6 * START * counts)
    (w.sum() + nn.functional.embedding(ids, w, sparse=True).sum() + w.sum()).backward()
    w.register_hook(lambda grad: grad * 10)
    nn.functional.embedding(ids, w, sparse=True).sum().backward()
    np.testing.assert_allclose(w.grad.numpy(), np.ones((3, 4)) * (2 + 11 * counts))


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def lbfgs(loss, params, **options):
    optimizer = optimizers.LBFGS(parameters=params, **options)

    def closure():
        optimizer.clear_grad()
        value = loss()
        value.backward()
        return value

    return optimizer, closure


def test_lbfgs_descends_rosenbrocks_valley_over_all_groups():
    a, b = parameter([-1.2, 1.0]), parameter(0.5)
    options = {"max_iter": 100, "tolerance_change": 1e-14, "history_size": 5, "line_search_fn": "strong_wolfe"}
    optimizer, closure = lbfgs(lambda: rosenbrock(paddle.concat([a, b])), [{"params": a}, {"params": b}], **options)
    assert float(optimizer.step(closure)) == pytest.approx(scipy.optimize.rosen([-1.2, 1, 0.5]))
    np.testing.assert_allclose([*a.numpy(), float(b)], 1, atol=1e-5)


@pytest.mark.parametrize("line_search_fn", [None, "strong_wolfe"])
def test_lbfgs_with_weight_decay_is_ridge_regression(line_search_fn):
    matrix, target, w = GRADS[:, 0], GRADS[:, 1, 0], parameter(np.zeros(4))

    def loss():
        return (paddle.to_tensor(matrix) @ w - paddle.to_tensor(target)).square().sum() / 2

    optimizer, closure = lbfgs(loss, [w], weight_decay=3.0, line_search_fn=line_search_fn)
    optimizer.step(closure)
    np.testing.assert_allclose(
        w.numpy(), np.linalg.solve(matrix.T @ matrix + 3 * np.eye(4), matrix.T @ target), atol=1e-5
    )


def test_lbfgs_backs_away_from_nan():
    w = parameter([5.0])
    optimizer, closure = lbfgs(
        lambda: (w - w.log()).sum(), [w], learning_rate=50, line_search_fn="strong_wolfe", max_eval=200
    )
    optimizer.step(closure)
    assert float(w) == pytest.approx(1, abs=1e-3)


def test_lbfgs_resumes_exactly(tmp_path):
    w, twin = parameter([-1.2, 1.0, 0.3]), parameter([0.0] * 3)
    options = {"max_iter": 4, "line_search_fn": "strong_wolfe"}
    optimizer, closure = lbfgs(lambda: rosenbrock(w), [w], **options)
    optimizer.step(closure)
    paddle.save(optimizer.state_dict(), str(tmp_path / "state"))
    twin.set_value(w)
    resumed, twin_closure = lbfgs(lambda: rosenbrock(twin), [twin], **options)
    resumed.set_state_dict(paddle.load(str(tmp_path / "state")))
    optimizer.step(closure)
    resumed.step(twin_closure)
    np.testing.assert_array_equal(twin.numpy(), w.numpy())
    with pytest.raises(ValueError, match="for 3 numbers"):
        optimizers.LBFGS(parameters=[parameter(START)]).set_state_dict(optimizer.state_dict())


@pytest.mark.parametrize("minimize", [minimize_bfgs, minimize_lbfgs])
def test_minimisers_of_functions(minimize):
    converged, calls, x, value, grad, *inverse = minimize(rosenbrock, parameter([-1.2, 1.0]), dtype="float64")
    assert bool(converged) and int(calls) < 100 and float(value) < 1e-14 and float(grad.abs().max()) < 1e-6
    np.testing.assert_allclose(x.numpy(), 1, atol=1e-7)
    for estimate in inverse:
        np.testing.assert_allclose(estimate.numpy(), np.linalg.inv(scipy.optimize.rosen_hess(np.ones(2))), 0.05)
    with pytest.raises(ValueError, match="positive definite"):
        minimize(rosenbrock, x, initial_inverse_hessian_estimate=-paddle.eye(2))


def test_look_ahead():
    w, seen = parameter([0.0]), []
    optimizer = LookAhead(optimizers.SGD(1.0, [w]), alpha=0.25, k=3)
    for _ in range(6):
        follow(optimizer, w, [[-1.0]])
        seen.append(float(w))
    assert seen == [1, 2, 1.5, 2.5, 3.5, 2.25]


def test_model_average_covers_the_last_two_windows():
    w = parameter([0.0])
    average = ModelAverage(0.1, [w], min_average_window=3, max_average_window=3)
    for value in range(1, 9):
        w.set_value(np.array([float(value)]))
        follow(average, w, [[0.0]])
    with average.apply():
        assert float(w) == np.mean([4, 5, 6, 7, 8])
    assert float(w) == 8
    with average.apply(need_restore=False):
        pass
    assert float(w) == 6
    average.restore()
    assert float(w) == 8
