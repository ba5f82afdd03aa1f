"""CTC and the transducer's loss at larger sizes and at their edges."""

from functools import partial

import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F

rnnt_loss = partial(F.rnnt_loss, fastemit_lambda=0)


def evaluate(loss, scores, *transcripts, through_body=False, **options):
    x = paddle.to_tensor(scores, stop_gradient=False)
    losses = loss(x, *map(paddle.to_tensor, transcripts), **{"reduction": "none", **options})
    return losses.numpy(), paddle.grad(losses.sum(), x, create_graph=through_body)[0].numpy()


def draw(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype("float32")


@pytest.mark.parametrize("spread", [1, 40])
def test_ctc_in_float32_stays_near_float64(spread):
    logits, labels = draw(120, 3, 37) * spread, np.random.default_rng(1).integers(0, 6, (3, 30))
    arguments = (labels, [120, 90, 41], [30, 17, 8])
    found, exact = (evaluate(F.ctc_loss, logits.astype(kind), *arguments, blank=36) for kind in ("float32", "float64"))
    np.testing.assert_allclose(found[0], exact[0], 1e-5)
    np.testing.assert_allclose(found[1], exact[1], atol=2e-5 * spread)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ctc_of_impossible_empty_and_padded_samples(dtype):
    logits = np.zeros((3, 5, 2), dtype)
    logits[:, 0, 1], logits[2, 3], logits[0, 4, 0] = -np.inf, np.nan, np.nan
    arguments = ([[1, 9], [1, 1], [9, 9], [1, 9], [1, 9]], [3, 2, 0, 2, 3], [1, 2, 0, 1, 1])
    losses, grad = evaluate(F.ctc_loss, logits, *arguments)
    np.testing.assert_allclose(losses, [np.inf, 0, 0, -np.log(0.75), np.nan], 1e-6)
    assert not grad[:, :3].any() and not grad[2, 3].any() and np.isnan(grad[0, 4]).all()
    assert evaluate(F.ctc_loss, logits, *arguments, zero_infinity=True)[0][0] == 0


def test_ctc_means_over_labels_and_scales_only_the_gradient_by_time():
    arguments = (draw(6, 2, 4), [[1, 2], [3, 3]], [6, 4], [2, 0])
    losses, grad = evaluate(F.ctc_loss, *arguments)
    np.testing.assert_allclose(evaluate(F.ctc_loss, *arguments, reduction="mean")[0], (losses / [2, 1]).mean(), 1e-6)
    same, scaled = evaluate(F.ctc_loss, *arguments, norm_by_times=True)
    np.testing.assert_array_equal(same, losses)
    np.testing.assert_allclose(scaled, grad / [[6], [4]], 1e-5, 1e-7)


def test_the_transducers_kernel_agrees_with_its_body_and_favours_labels():
    scores = -np.abs(draw(3, 9, 5, 4))
    scores[0, 2, 1], scores[2, 0, 0] = -np.inf, -np.inf
    arguments = (scores, np.arange(12).reshape(3, 4) % 3 + 1, [9, 5, 4], [4, 2, 1])
    losses, grad = evaluate(rnnt_loss, *arguments)
    assert np.isinf(losses).tolist() == [False, False, True]
    np.testing.assert_allclose(evaluate(rnnt_loss, *arguments, through_body=True)[1], grad, atol=1e-5)
    np.testing.assert_allclose(evaluate(F.rnnt_loss, *arguments, fastemit_lambda=1.0)[1], grad * [1, 2, 2, 2], 1e-6)


@pytest.mark.parametrize("loss, shape", [(F.ctc_loss, (4, 1, 3)), (F.rnnt_loss, (1, 4, 3, 3))])
@pytest.mark.parametrize(
    "transcripts, error, message",
    [
        (([[1, 3]], [4], [2]), IndexError, "the label 3 of sample 0"),
        (([[-1, 1]], [4], [2]), IndexError, "the label -1"),
        (([[1, 1]], [5], [2]), ValueError, r"input_lengths\[0\] is 5"),
        (([[1, 1]], [4], [3]), ValueError, r"label_lengths\[0\] is 3"),
        (([[1, 1]], [4, 4], [2]), ValueError, r"input_lengths are \[2\]"),
        (([[1.0, 1.0]], [4], [2]), TypeError, "must be integers"),
    ],
)
def test_transcripts_are_checked(loss, shape, transcripts, error, message):
    with pytest.raises(error, match=f"{loss.__name__}: .*{message}"):
        evaluate(loss, draw(*shape), *transcripts)
