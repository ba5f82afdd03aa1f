import numpy as np
import pytest
import scipy.stats

import sampan as paddle

RNG = np.random.default_rng(0)
SCORES, LABELS = RNG.random((40, 6)), RNG.integers(0, 6, 40)
RANKS = (SCORES[np.arange(40), LABELS][:, None] < SCORES).sum(1)


@pytest.mark.parametrize("labels", [LABELS, LABELS[:, None].astype("int32"), np.eye(6)[LABELS]])
def test_accuracy_adds_up_batches(labels):
    metric = paddle.metric.Accuracy(topk=(1, 3, 9))
    for part in slice(7), slice(7, None):
        metric.update(metric.compute(paddle.to_tensor(SCORES[part]), paddle.to_tensor(labels[part])))
    assert metric.accumulate() == pytest.approx([(k > RANKS).mean() for k in (1, 3, 9)])
    assert metric.name() == ["acc_top1", "acc_top3", "acc_top9"]
    metric.reset()
    assert metric.accumulate() == [0, 0, 0]


def test_accuracy_of_sequences_and_of_the_wrong_labels():
    metric, scores = paddle.metric.Accuracy(), paddle.to_tensor(SCORES.reshape(8, 5, 6))
    assert metric.update(metric.compute(scores, paddle.to_tensor(LABELS.reshape(8, 5)))) == (RANKS == 0).mean()
    with pytest.raises(ValueError, match=r"Accuracy: pred is \[8, 5, 6\]"):
        metric.compute(scores, paddle.to_tensor(LABELS[:8]))


def test_the_accuracy_function_fills_its_counts():
    correct, total = paddle.zeros([], "int32"), paddle.zeros([], "int32")
    share = paddle.metric.accuracy(paddle.to_tensor(SCORES), paddle.to_tensor(LABELS[:, None]), 2, correct, total)
    assert (share.item(), int(correct), int(total)) == pytest.approx(((RANKS < 2).mean(), (RANKS < 2).sum(), 40))


def test_precision_and_recall():
    precision, recall = paddle.metric.Precision(), paddle.metric.Recall()
    for metric in precision, recall:
        metric.update(np.array([[0.9], [0.8], [0.6], [0.1]]), np.array([1, 0, 0, 1]))
    assert (precision.accumulate(), recall.accumulate()) == (1 / 3, 1 / 2)
    with pytest.raises(ValueError, match="Recall: there are 2 predictions but 1 labels"):
        recall.update(np.ones(2), np.ones(1))


def test_the_areas_under_both_curves():
    scores, positive = RNG.integers(0, 9, 200) / 8, RNG.random(200) < 0.4
    roc, pr = paddle.metric.Auc(), paddle.metric.Auc("PR")
    roc.update(np.stack([1 - scores, scores], 1), positive[:, None])
    wins = scipy.stats.mannwhitneyu(scores[positive], scores[~positive]).statistic
    assert roc.accumulate() == pytest.approx(wins / positive.sum() / (~positive).sum())
    pr.update(np.array([[0.1, 0.9], [0.2, 0.8], [0.3, 0.7]]), np.array([1, 0, 1]))
    assert pr.accumulate() == pytest.approx(1 / 2 + (1 / 2 + 2 / 3) / 4)
    with pytest.raises(ValueError, match="must be probabilities"):
        roc.update(np.array([[0, -2.0]]), np.array([1]))
