import math

import pytest

from sampan.optimizer import lr

SCHEDULES = [
    (lambda: lr.NoamDecay(4, 4), [0, 1 / 16, 2 / 16, 3 / 16, 1 / 4, 0.5 / 5**0.5]),
    (lambda: lr.PiecewiseDecay([1, 3], [3, 2, 1]), [3, 2, 2, 1, 1]),
    (lambda: lr.NaturalExpDecay(1, math.log(2)), [1, 0.5, 0.25, 0.125]),
    (lambda: lr.InverseTimeDecay(1, 1), [1, 1 / 2, 1 / 3, 1 / 4]),
    (lambda: lr.ExponentialDecay(1, 0.5), [1, 0.5, 0.25, 0.125]),
    (lambda: lr.StepDecay(1, 2), [1, 1, 0.1, 0.1, 0.01]),
    (lambda: lr.MultiStepDecay(1, [1, 4]), [1, 0.1, 0.1, 0.1, 0.01]),
    (lambda: lr.PolynomialDecay(5, 2, 1, 2), [5, 2, 1, 1]),
    (lambda: lr.PolynomialDecay(4, 2, 0, cycle=True), [4, 2, 0, 1, 0]),
    (lambda: lr.LinearWarmup(lr.ExponentialDecay(1, 0.5), 2, 0, 1), [0, 0.5, 1, 0.5, 0.25]),
    (lambda: lr.LambdaDecay(2, lambda epoch: epoch), [0, 2, 4, 6]),
    (lambda: lr.MultiplicativeDecay(1, lambda epoch: epoch), [1, 1, 2, 6, 24]),
    (lambda: lr.LinearLR(3, 2), [1, 2, 3, 3]),
    (lambda: lr.CosineAnnealingDecay(1, 3), [1, 0.75, 0.25, 0, 0.25]),
    (lambda: lr.CosineAnnealingWarmRestarts(1, 1, 3), [1, 1, 0.75, 0.25, 1]),
    (lambda: lr.OneCycleLR(1, 6, 2, 0, 0.5), [0.5, 0.75, 1, 0.75, 0.25, 0]),
    (lambda: lr.CyclicLR(1, 3, 1, 2, "triangular2"), [1, 3, 2, 1, 2, 1.5]),
]


def rates(schedule, count):
    values = [schedule()]
    for _ in range(count - 1):
        schedule.step()
        values.append(schedule())
    return values


@pytest.mark.parametrize(("make", "expected"), SCHEDULES)
def test_a_schedule_steps_resumes_and_jumps(make, expected):
    assert rates(make(), len(expected)) == pytest.approx(expected)
    first, second = make(), make()
    rates(first, 3)
    second.set_state_dict(first.state_dict())
    assert rates(second, len(expected) - 2) == pytest.approx(expected[2:])
    second.step(1)
    assert second() == pytest.approx(expected[1])


@pytest.mark.parametrize("offset", [0, -10])
def test_plateau_waits_cools_down_and_stops_at_the_floor(offset):
    schedule, seen = lr.ReduceOnPlateau(8, factor=0.5, patience=1, cooldown=1, min_lr=3), []
    for metric in [2, 1, 1, 1, 1, 1, 1]:
        schedule.step(metric + offset)
        seen.append(schedule())
    assert seen == [8, 8, 8, 4, 4, 4, 3]


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="MultiStepDecay: milestones"):
        lr.MultiStepDecay(1, [3, 2])
    with pytest.raises(RuntimeError, match="last_lr"):
        lr.StepDecay(1, 2).set_state_dict({"last_epoch": 1})
