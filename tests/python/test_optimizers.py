import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sampan as paddle
from sampan import nn, optimizer
from sampan.regularizer import L1Decay, L2Decay

START, *GRADS = np.random.default_rng(0).standard_normal((7, 37))


def parameter(value=START, dtype="float32", **options):
    attr = paddle.ParamAttr(initializer=nn.initializer.Assign(value), **options)
    return paddle.create_parameter(np.shape(value), dtype, attr=attr)


def train(rule, params, grads=GRADS):
    for grad in grads:
        for param in params:
            param.grad = paddle.to_tensor(grad).astype(param.dtype)
        rule.step()
    return [param.astype("float64").numpy() for param in params]


def momentum(rate, mu=0.0, nesterov=False, adjust=lambda grad, x: grad):
    x, velocity = START, 0
    for grad in GRADS:
        grad = adjust(grad, x)
        velocity = mu * velocity + grad
        x = x - rate * (grad + mu * velocity if nesterov else velocity)
    return x


def adam(rate, beta1=0.9, beta2=0.999, epsilon=1e-8, l2=0.0, decay=0.0, amsgrad=False):
    x, first, second, peak = START, 0, 0, 0
    for step, grad in enumerate(GRADS, 1):
        grad = grad + l2 * x
        first, second = beta1 * first + (1 - beta1) * grad, beta2 * second + (1 - beta2) * grad**2
        peak = np.maximum(peak, second) if amsgrad else second
        x = x * (1 - rate * decay) - rate * first / (1 - beta1**step) / (np.sqrt(peak / (1 - beta2**step)) + epsilon)
    return x


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda p: optimizer.SGD(0.1, p, 0.5), momentum(0.1, adjust=lambda g, x: g + 0.5 * x)),
        (lambda p: optimizer.SGD(0.1, p, L1Decay(0.5)), momentum(0.1, adjust=lambda g, x: g + 0.5 * np.sign(x))),
        (lambda p: optimizer.Momentum(0.1, 0.8, p, use_nesterov=True), momentum(0.1, 0.8, True)),
        (lambda p: optimizer.Momentum(0.1, 0.8, p, rescale_grad=0.5), momentum(0.05, 0.8)),
        (lambda p: optimizer.Adam(0.1, parameters=p, weight_decay=L2Decay(0.5)), adam(0.1, l2=0.5)),
        (lambda p: optimizer.Adam(0.1, 0.5, 0.6, 0.1, p, amsgrad=True), adam(0.1, 0.5, 0.6, 0.1, amsgrad=True)),
        (lambda p: optimizer.AdamW(0.1, parameters=p, weight_decay=0.5), adam(0.1, decay=0.5)),
        (lambda p: optimizer.AdamW(0.1, parameters=p, lr_ratio=lambda _: 0.5), adam(0.05, decay=0.01)),
        (lambda p: optimizer.AdamW(0.1, parameters=p, apply_decay_param_fun=lambda _: False), adam(0.1)),
    ],
)
def test_rules(make, expected, dtype):
    params = [parameter(dtype=dtype)]
    close(train(make(params), params)[0], expected)


def test_parameters_override_the_optimizer():
    params = [parameter(learning_rate=0.5), parameter(regularizer=L2Decay(0)), parameter(trainable=False)]
    results = train(optimizer.SGD(0.1, params * 2, weight_decay=0.3), params)
    close(results, [momentum(0.05, adjust=lambda g, x: g + 0.3 * x), momentum(0.1), START])


def test_groups_override_the_optimizer():
    a, b = parameter(), parameter()
    groups = [{"params": [a], "learning_rate": 0.5, "beta1": 0.3, "weight_decay": 0.0}, {"params": [b]}]
    close(train(optimizer.AdamW(0.1, parameters=groups), [a, b]), [adam(0.05, 0.3), adam(0.1, decay=0.01)])
    with pytest.raises(ValueError, match="more than one group"):
        optimizer.SGD(parameters=[{"params": [a]}, {"params": [a]}])


def test_a_group_replaces_the_options_of_its_parameters():
    param = parameter(learning_rate=5.0, regularizer=L2Decay(5.0))
    close(train(optimizer.SGD(0.1, [{"params": [param]}]), [param])[0], momentum(0.1))


def test_regularization_on_its_own():
    pairs = [(parameter([-2.0], regularizer=own), paddle.ones([1])) for own in (None, L1Decay(0.25))]
    results = optimizer.SGD(0.1, []).append_regularization_ops(pairs, L2Decay(0.25))
    assert [grad.item() for _, grad in results] == [0.5, 0.75]


def test_parameters_of_one_name_do_not_share_state():
    params = [parameter(name="same"), parameter(name="same"), paddle.to_tensor(START, stop_gradient=False)]
    close(train(optimizer.Adam(0.1, parameters=params), params), [adam(0.1)] * 3)


@pytest.mark.parametrize(
    ("clip", "expected"),
    [
        (nn.ClipGradByValue(3.5), [[3, 0], [0, -3.5], [9, 9]]),
        (nn.ClipGradByNorm(3.5), [[3, 0], [0, -3.5], [9, 9]]),
        (nn.ClipGradByGlobalNorm(1), [[0.6, 0], [0, -0.8], [9, 9]]),
        (nn.ClipGradByGlobalNorm(6), [[3, 0], [0, -4], [9, 9]]),
    ],
)
def test_clipping(clip, expected):
    params = [parameter([0.0, 0.0], need_clip=need) for need in (True, True, False)]
    for param, grad in zip(params, [[3.0, 0], [0, -4.0], [9.0, 9]]):
        param.grad = paddle.to_tensor(grad)
    optimizer.SGD(1.0, params, grad_clip=clip).step()
    close([-param.numpy() for param in params], expected)


def test_clipping_in_place():
    param = parameter([0.0, 0.0])
    param.grad = paddle.to_tensor([3.0, -4.0])
    assert nn.utils.clip_grad_norm_(param, 1).item() == pytest.approx(5)
    nn.utils.clip_grad_value_([param], 0.7)
    close(param.grad.numpy(), [0.6, -0.7])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_master_weights_keep_steps_too_small_for_the_parameter(dtype):
    plain, mastered = parameter([1.0], dtype), parameter([1.0], dtype)
    grads = [np.ones(1)] * 100
    assert train(optimizer.SGD(1e-4, [plain]), [plain], grads)[0] == 1
    assert_allclose(train(optimizer.SGD(1e-4, [mastered], multi_precision=True), [mastered], grads)[0], 0.99, atol=3e-3)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("kind", [optimizer.SGD, optimizer.Momentum, optimizer.Adam, optimizer.AdamW])
def test_training_resumes_exactly(kind, dtype, tmp_path):
    def make(param):
        return kind(optimizer.lr.StepDecay(0.1, 1), parameters=[param], multi_precision=True)

    original, restored = parameter(dtype=dtype, name="w"), parameter(dtype=dtype, name="w")
    first, second = make(original), make(restored)
    train(first, [original])
    first._learning_rate.step()
    paddle.save(first.state_dict(), str(tmp_path / "state.pdopt"))
    restored.set_value(original)
    second.set_state_dict(paddle.load(str(tmp_path / "state.pdopt")))
    assert_array_equal(train(second, [restored]), train(first, [original]))


def test_state_has_paddles_keys_and_ignores_their_counters():
    param = parameter(name="linear_0.w_0")
    rule = optimizer.Adam(parameters=[param])
    train(rule, [param], GRADS[:1])
    state = rule.state_dict()
    assert list(state) == [f"linear_0.w_0_{s}_0" for s in ("moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc")]
    close(state["linear_0.w_0_beta1_pow_acc_0"].numpy(), [0.81])
    rule.set_state_dict({key[:-1] + "7": np.full(value.shape, 0.5) for key, value in state.items()})
    assert {float(value.mean()) for value in rule.state_dict().values()} == {0.5}


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"other_velocity_0": np.zeros(37)}, "name no parameter"),
        ({"w_velocity_0": np.zeros(3)}, r"w_velocity is \[3\]"),
        ({"w_moment1_0": np.zeros(37)}, "w_velocity, which is missing"),
    ],
)
def test_unfit_state_is_refused_and_changes_nothing(state, message):
    param = parameter(name="w")
    rule = optimizer.Momentum(0.1, parameters=[param])
    train(rule, [param], GRADS[:3])
    with pytest.raises(ValueError, match=message):
        rule.set_state_dict(state)
    close(train(rule, [param], GRADS[3:])[0], momentum(0.1, 0.9))


def test_a_copied_optimizer_keeps_its_state():
    params = [parameter()]
    rule = optimizer.Adam(0.1, parameters=params)
    train(rule, params, GRADS[:3])
    close(train(*copy.deepcopy((rule, params)), GRADS[3:])[0], adam(0.1))


def test_minimize_applies_the_chosen_gradients():
    a, b = parameter([1.0]), parameter([1.0])
    rule = optimizer.SGD(0.25, [a, b])
    loss = (a * b).sum()
    loss.backward()
    rule.minimize(loss, no_grad_set={b.name})
    rule.clear_grad()
    assert (a.item(), b.item(), a.grad.item()) == (0.75, 1, 0)


def test_subclasses_supply_or_wrap_the_rule():
    class Heavy(optimizer.Optimizer):
        def _create_accumulators(self, block, parameters):
            for param in parameters:
                self._add_accumulator("speed", param)

        def _append_optimize_op(self, block, param_and_grad):
            param, grad = param_and_grad
            speed = self._get_accumulator("speed", param)
            speed.set_value(0.5 * speed + grad)
            param.set_value(param - self._create_param_lr(param_and_grad) * speed)

    class Doubled(optimizer.Momentum):
        def _append_optimize_op(self, block, param_and_grad):
            super()._append_optimize_op(block, (param_and_grad[0], 2 * param_and_grad[1]))

    a, b = parameter(), parameter()
    expected = momentum(0.2, 0.5, adjust=lambda g, x: g + 0.3 * x)
    close(train(Heavy(0.2, [a], 0.3), [a])[0], expected)
    close(train(Doubled(0.1, 0.5, [b], weight_decay=0.3), [b])[0], expected)


def test_the_learning_rate_is_a_number_or_a_schedule():
    rule = optimizer.SGD(1, [])
    rule.set_lr(0.5)
    assert rule.get_lr() == 0.5
    rule.set_lr_scheduler(optimizer.lr.ExponentialDecay(2, 0.5))
    assert rule.get_lr() == 2
    with pytest.raises(RuntimeError, match="scheduler"):
        rule.set_lr(0.1)
    with pytest.raises(TypeError, match="learning_rate"):
        optimizer.Adam([parameter()])
