"""The callback interface, and the callbacks that steer training."""

from __future__ import annotations

import math
import numbers
import os
import warnings
from typing import Any

from sampan.optimizer import lr

__all__ = ["Callback", "EarlyStopping", "LRScheduler", "ModelCheckpoint", "ReduceLROnPlateau"]

Logs = dict[str, Any]


def is_first_rank() -> bool:
    """Whether this is the one process of a job that prints and saves."""
    return os.environ.get("PADDLE_TRAINER_ID", "0") == "0"


def number_in(logs: Logs | None, key: str) -> float | None:
    """The number logged under a key; of several losses, the first."""
    value = (logs or {}).get(key)
    value = value[0] if isinstance(value, list | tuple) else value
    return float(value) if isinstance(value, numbers.Real) else None


class Callback:
    """Override the methods for the events that matter. `model` is the `Model`, and `params` has its settings."""

    model: Any = None

    def __init__(self) -> None:
        self.params: Logs = {}

    def set_params(self, params: Logs) -> None:
        """Receives `batch_size`, `epochs`, `steps`, `verbose` and the names of the `metrics`."""
        self.params = params

    def set_model(self, model: Any) -> None:
        """Receives the `Model`."""
        self.model = model

    def on_train_begin(self, logs: Logs | None = None) -> None:
        """Before `fit`."""

    def on_train_end(self, logs: Logs | None = None) -> None:
        """After `fit`."""

    def on_eval_begin(self, logs: Logs | None = None) -> None:
        """Before each evaluation."""

    def on_eval_end(self, logs: Logs | None = None) -> None:
        """After each evaluation."""

    def on_predict_begin(self, logs: Logs | None = None) -> None:
        """Before `predict`."""

    def on_predict_end(self, logs: Logs | None = None) -> None:
        """After `predict`."""

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        """Before each pass over the training data."""

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        """After each pass over the training data."""

    def on_train_batch_begin(self, step: int, logs: Logs | None = None) -> None:
        """Before each batch of training."""

    def on_train_batch_end(self, step: int, logs: Logs | None = None) -> None:
        """After each batch of training."""

    def on_eval_batch_begin(self, step: int, logs: Logs | None = None) -> None:
        """Before each batch of evaluation."""

    def on_eval_batch_end(self, step: int, logs: Logs | None = None) -> None:
        """After each batch of evaluation."""

    def on_predict_batch_begin(self, step: int, logs: Logs | None = None) -> None:
        """Before each batch of prediction."""

    def on_predict_batch_end(self, step: int, logs: Logs | None = None) -> None:
        """After each batch of prediction."""


class ModelCheckpoint(Callback):
    """Saves to `save_dir`/EPOCH every `save_freq` epochs, and to `save_dir`/final at the end."""

    def __init__(self, save_freq: int = 1, save_dir: str | os.PathLike[str] | None = None) -> None:
        super().__init__()
        self.save_freq = save_freq
        self.save_dir = save_dir

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if epoch % self.save_freq == 0:
            self._save(str(epoch))

    def on_train_end(self, logs: Logs | None = None) -> None:
        self._save("final")

    def _save(self, name: str) -> None:
        if self.save_dir and is_first_rank():
            path = os.path.abspath(os.path.join(self.save_dir, name))
            self.model.save(path)
            if self.params.get("verbose"):
                print(f"Saved a checkpoint to {path}")


class LRScheduler(Callback):
    """Advances the optimizer's schedule after each batch, or after each epoch."""

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        super().__init__()
        if by_step and by_epoch:
            raise ValueError("LRScheduler: by_epoch=True needs by_step=False")
        self.by_step = by_step
        self.by_epoch = by_epoch

    def on_train_batch_end(self, step: int, logs: Logs | None = None) -> None:
        self._advance(self.by_step)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._advance(self.by_epoch)

    def _advance(self, is_due: bool) -> None:
        schedule = getattr(self.model._optimizer, "_learning_rate", None)
        if is_due and isinstance(schedule, lr.LRScheduler):
            schedule.step()


class _Watcher(Callback):
    """Follows one value of the evaluations. In the mode "auto", higher is better if its name has "acc" or "auc"."""

    def __init__(self, monitor: str, mode: str, patience: int, verbose: int, min_delta: float) -> None:
        super().__init__()
        if mode not in ("auto", "min", "max"):
            raise ValueError(f"{type(self).__name__}: mode must be 'auto', 'min' or 'max', not {mode!r}")
        self.monitor = monitor
        self.mode = mode
        self.patience = patience
        self.verbose = verbose
        self.min_delta = abs(min_delta)
        rises = mode == "max" or (mode == "auto" and ("acc" in monitor or "auc" in monitor))
        self._worst = -math.inf if rises else math.inf
        self._epoch = 0

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch = epoch

    def _current(self, logs: Logs | None) -> float | None:
        if (value := number_in(logs, self.monitor)) is None:
            known = self.params.get("metrics")
            warnings.warn(f"{type(self).__name__}: monitor is {self.monitor!r}, not one of {known}", stacklevel=2)
        return value

    def _improves(self, value: float, best: float) -> bool:
        return (value - best if self._worst < 0 else best - value) > self.min_delta

    def _announce(self, message: str) -> None:
        if self.verbose and is_first_rank():
            print(f"Epoch {self._epoch + 1}: {message}")


class EarlyStopping(_Watcher):
    """Ends training after `patience` evaluations in a row that do not beat the best by more than `min_delta`."""

    def __init__(
        self,
        monitor: str = "loss",
        mode: str = "auto",
        patience: int = 0,
        verbose: int = 1,
        min_delta: float = 0,
        baseline: float | None = None,
        save_best_model: bool = True,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, min_delta)
        self.baseline = baseline
        self.save_best_model = save_best_model
        self.save_dir: str | os.PathLike[str] | None = None
        self.stopped_epoch = 0
        EarlyStopping.on_train_begin(self)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.wait_epoch = 0
        self.best_value = self._worst if self.baseline is None else self.baseline

    def on_eval_end(self, logs: Logs | None = None) -> None:
        if (value := self._current(logs)) is None:
            return
        self.stopped_epoch += 1
        if self._improves(value, self.best_value):
            self.best_value, self.wait_epoch = value, 0
            if self.save_best_model and self.save_dir is not None:
                self.model.save(os.path.join(self.save_dir, "best_model"))
            return
        self.wait_epoch += 1
        if self.wait_epoch >= self.patience:
            self.model.stop_training = True
            self._announce(f"stopping early; the best {self.monitor} was {self.best_value:.4g}")


class ReduceLROnPlateau(_Watcher):
    """Multiplies a constant learning rate by `factor` after `patience` evaluations without improvement."""

    def __init__(
        self,
        monitor: str = "loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 1,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, min_delta)
        if not 0 <= factor < 1:
            raise ValueError(f"ReduceLROnPlateau: factor must be at least 0 and below 1, but is {factor}")
        self.factor = factor
        self.cooldown = cooldown
        self.min_lr = min_lr
        ReduceLROnPlateau.on_train_begin(self)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.best = self._worst
        self.wait = self.cooldown_counter = 0

    def in_cooldown(self) -> bool:
        """Whether the last reduction is too recent for evaluations to count."""
        return self.cooldown_counter > 0

    def on_eval_end(self, logs: Logs | None = None) -> None:
        if (value := self._current(logs)) is None:
            return
        optimizer = self.model._optimizer
        if optimizer is None or isinstance(optimizer._learning_rate, lr.LRScheduler):
            warnings.warn("ReduceLROnPlateau: it needs an optimizer whose learning rate is a number", stacklevel=2)
            return
        self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        if self._improves(value, self.best):
            self.best, self.wait = value, 0
        elif not self.in_cooldown():
            self.wait += 1
            if self.wait >= self.patience and optimizer.get_lr() > self.min_lr:
                optimizer.set_lr(float(max(optimizer.get_lr() * self.factor, self.min_lr)))
                self.wait, self.cooldown_counter = 0, self.cooldown
                self._announce(f"reducing the learning rate to {optimizer.get_lr():.4g}")
