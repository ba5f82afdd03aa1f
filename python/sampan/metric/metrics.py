"""Accuracy, precision, recall and the area under a curve."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

import sampan
from sampan._C import Tensor
from sampan._decorators import store

__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]


def _numbers(values: Any) -> np.ndarray:
    return np.asarray(values.astype("float64") if isinstance(values, Tensor) else values, dtype=np.float64)


def _paired(owner: Metric, preds: Any, labels: Any) -> tuple[np.ndarray, np.ndarray]:
    scores, truths = _numbers(preds).ravel(), _numbers(labels).ravel()
    if scores.size != truths.size:
        raise ValueError(f"{type(owner).__name__}: there are {scores.size} predictions but {truths.size} labels")
    return scores, truths


class Metric(abc.ABC):
    """For each batch, `Model` passes the outputs and labels to `compute`, and its results as arrays to `update`."""

    @abc.abstractmethod
    def reset(self) -> None:
        """Forgets the batches so far."""

    @abc.abstractmethod
    def update(self, *args: Any, **kwargs: Any) -> Any:
        """Adds a batch."""

    @abc.abstractmethod
    def accumulate(self) -> Any:
        """The value over all batches so far, or a list with one for each name."""

    @abc.abstractmethod
    def name(self) -> Any:
        """The name in logs, or a list of them."""

    def compute(self, *args: Any, **kwargs: Any) -> Any:
        """The part of the work that is done on tensors."""
        return args


class Accuracy(Metric):
    """The share of samples whose label is among the k highest scores, for each k of `topk`."""

    total: list[float]
    count: list[int]

    def __init__(self, topk: Sequence[int] = (1,), name: str | None = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not isinstance(topk, Sequence) or not topk or min(topk) < 1:
            raise ValueError(f"Accuracy: topk must list positive numbers, as in (1, 5), but is {topk!r}")
        self.topk = topk
        self.maxk = max(topk)
        name = name or "acc"
        self._name = [name] if self.maxk == 1 else [f"{name}_top{k}" for k in topk]
        self.reset()

    def compute(self, pred: Tensor, label: Tensor, *args: Any) -> Tensor:
        """1 where a sample's j-th best class is its label. Labels are indices, or scores shaped like `pred`."""
        samples, classes = list(pred.shape[:-1]), pred.shape[-1]
        if classes > 1 and list(label.shape) == [*samples, classes]:
            label = label.argmax(-1)
        elif list(label.shape) not in (samples, [*samples, 1]):
            raise ValueError(f"Accuracy: pred is {list(pred.shape)}, so label cannot be {list(label.shape)}")
        best = sampan.topk(pred, min(self.maxk, classes))[1]
        return (best == label.astype("int64").reshape([*samples, 1])).astype("float32")

    def update(self, correct: Any, *args: Any) -> Any:
        """Adds a result of `compute`, and returns that batch's accuracy."""
        hits = _numbers(correct)
        samples = int(np.prod(hits.shape[:-1]))
        found = [float(hits[..., :k].sum()) for k in self.topk]
        self.total = [total + more for total, more in zip(self.total, found)]
        self.count = [count + samples for count in self.count]
        return self._shares(found, samples)

    def reset(self) -> None:
        self.total = [0.0] * len(self.topk)
        self.count = [0] * len(self.topk)

    def accumulate(self) -> Any:
        return self._shares(self.total, self.count[0])

    def name(self) -> list[str]:
        return self._name

    @staticmethod
    def _shares(hits: list[float], samples: int) -> Any:
        shares = [count / max(samples, 1) for count in hits]
        return shares if len(shares) > 1 else shares[0]


class Precision(Metric):
    """The share of the samples scored 0.5 or more whose label is 1."""

    def __init__(self, name: str = "precision", *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._name = name
        self.tp = self.fp = 0

    def update(self, preds: Any, labels: Any) -> None:
        scores, truths = _paired(self, preds, labels)
        chosen = truths[scores >= 0.5]
        self.tp += int((chosen == 1).sum())
        self.fp += int((chosen != 1).sum())

    def reset(self) -> None:
        self.tp = self.fp = 0

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)

    def name(self) -> str:
        return self._name


class Recall(Metric):
    """The share of the samples labelled 1 that are scored above 0.5."""

    def __init__(self, name: str = "recall", *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._name = name
        self.tp = self.fn = 0

    def update(self, preds: Any, labels: Any) -> None:
        scores, truths = _paired(self, preds, labels)
        found = scores[truths == 1] > 0.5
        self.tp += int(found.sum())
        self.fn += int((~found).sum())

    def reset(self) -> None:
        self.tp = self.fn = 0

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)

    def name(self) -> str:
        return self._name


class Auc(Metric):
    """The area under the "ROC" or "PR" curve, from scores counted in `num_thresholds + 1` buckets."""

    def __init__(
        self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc", *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        if curve not in ("ROC", "PR"):
            raise ValueError(f"Auc: curve must be 'ROC' or 'PR', not {curve!r}")
        self._curve = curve
        self._num_thresholds = num_thresholds
        self._name = name
        self.reset()

    def update(self, preds: Any, labels: Any) -> None:
        """Adds a batch. Column 1 of `preds` is the probability of the positive class."""
        table = _numbers(preds)
        if table.ndim != 2 or table.shape[1] < 2:
            raise ValueError(f"Auc: preds must be [samples, 2], but is {list(table.shape)}")
        scores, truths = _paired(self, table[:, 1], labels)
        if not ((scores >= 0) & (scores <= 1)).all():
            raise ValueError(f"Auc: preds must be probabilities, but range from {scores.min()} to {scores.max()}")
        buckets = (scores * self._num_thresholds).astype(np.int64)
        np.add.at(self._stat_pos, buckets[truths != 0], 1)
        np.add.at(self._stat_neg, buckets[truths == 0], 1)

    @staticmethod
    def trapezoid_area(x1: Any, x2: Any, y1: Any, y2: Any) -> Any:
        """The area under the line from (x1, y1) to (x2, y2)."""
        return abs(x2 - x1) * (y1 + y2) / 2

    def accumulate(self) -> float:
        hits, false_alarms = (np.append(0, counts[::-1].cumsum()) for counts in (self._stat_pos, self._stat_neg))
        if not hits[-1] or (self._curve == "ROC" and not false_alarms[-1]):
            return 0.0
        if self._curve == "ROC":
            x, y = false_alarms / false_alarms[-1], hits / hits[-1]
        else:
            chosen = hits + false_alarms
            x, y = hits / hits[-1], np.where(chosen > 0, hits / np.maximum(chosen, 1), 1)
        return float(self.trapezoid_area(x[:-1], x[1:], y[:-1], y[1:]).sum())

    def reset(self) -> None:
        self._stat_pos = np.zeros(self._num_thresholds + 1)
        self._stat_neg = np.zeros(self._num_thresholds + 1)

    def name(self) -> str:
        return self._name


def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The share of rows whose label is among their `k` highest scores. `correct` and `total` receive the counts."""
    if input.ndim != 2 or label.ndim not in (1, 2) or list(label.shape[1:]) not in ([], [1]):
        raise ValueError(f"accuracy: input is {list(input.shape)} and label {list(label.shape)}, not [N, C] and [N, 1]")
    hits = (sampan.topk(input, k)[1] == label.reshape([input.shape[0], 1])).any(axis=1)
    found, samples = hits.astype("int32").sum(dtype="int32"), sampan.ones_like(hits, "int32").sum(dtype="int32")
    store(correct, found)
    store(total, samples)
    return found.astype("float32") / samples.clip(min=1).astype("float32")
