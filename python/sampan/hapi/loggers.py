"""The callbacks that report: to the console, to VisualDL and to Weights & Biases."""

from __future__ import annotations

import os
import time
import warnings
from typing import Any

from sampan.hapi.callbacks import Callback, Logs, is_first_rank, number_in
from sampan.hapi.progressbar import ProgressBar
from sampan.utils.lazy_import import try_import

__all__ = ["ProgBarLogger", "VisualDL", "WandbCallback"]


class _LoopReport:
    """The progress of one pass over the data."""

    def __init__(self, settings: Logs, log_freq: int, verbose: int) -> None:
        self.steps = self.samples = 0
        self._names = settings.get("metrics") or []
        self._total = settings.get("steps")
        self._log_freq = log_freq
        self._shows_costs = verbose == 3
        self._bar = ProgressBar(self._total, verbose=verbose)
        self._mark = time.perf_counter()
        self._reading = self._computing = 0.0
        self._shown_steps = self._shown_samples = 0

    def _lap(self) -> float:
        before, self._mark = self._mark, time.perf_counter()
        return self._mark - before

    def begin_batch(self) -> None:
        self._reading += self._lap()

    def end_batch(self, logs: Logs | None) -> None:
        self._computing += self._lap()
        self.steps += 1
        self.samples += (logs or {}).get("batch_size", 1)
        if self.steps % self._log_freq == 0 and self.steps != self._total:
            self.show(logs, last=False)

    def show(self, logs: Logs | None, last: bool = True) -> None:
        values = [(name, logs[name]) for name in self._names if logs and name in logs]
        if self._shows_costs and (steps := self.steps - self._shown_steps):
            rate = (self.samples - self._shown_samples) / (self._reading + self._computing)
            values.append(("avg_reader_cost", f"{self._reading / steps:.5f} sec"))
            values.append(("avg_batch_cost", f"{self._computing / steps:.5f} sec"))
            values.append(("ips", f"{rate:.5f} samples/sec"))
        self._reading = self._computing = 0.0
        self._shown_steps, self._shown_samples = self.steps, self.samples
        self._bar.update(self.steps, values, last)


class ProgBarLogger(Callback):
    """Reports every `log_freq` steps. `verbose` is 0 for silence, 1 for a bar, 2 for lines and 3 to add timings."""

    def __init__(self, log_freq: int = 1, verbose: int = 2) -> None:
        super().__init__()
        if log_freq < 1:
            raise ValueError(f"ProgBarLogger: log_freq must be at least 1, but is {log_freq}")
        self.log_freq = log_freq
        self.verbose = verbose
        self._reports: dict[str, _LoopReport] = {}

    def _print(self, line: str) -> None:
        if self.verbose and is_first_rank():
            print(line, flush=True)

    def _begin(self, mode: str, title: str, settings: Logs | None) -> None:
        self._print(title)
        self._reports[mode] = _LoopReport(settings or {}, self.log_freq, self.verbose if is_first_rank() else 0)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._print("Each line has the loss of its last step, and the metrics of the epoch so far.")

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._begin("train", f"Epoch {epoch + 1}/{self.params['epochs']}", self.params)

    def on_eval_begin(self, logs: Logs | None = None) -> None:
        self._begin("eval", "Eval begin...", logs)

    def on_predict_begin(self, logs: Logs | None = None) -> None:
        self._begin("predict", "Predict begin...", logs)

    def on_train_batch_begin(self, step: int, logs: Logs | None = None) -> None:
        self._reports["train"].begin_batch()

    def on_eval_batch_begin(self, step: int, logs: Logs | None = None) -> None:
        self._reports["eval"].begin_batch()

    def on_predict_batch_begin(self, step: int, logs: Logs | None = None) -> None:
        self._reports["predict"].begin_batch()

    def on_train_batch_end(self, step: int, logs: Logs | None = None) -> None:
        self._reports["train"].end_batch(logs)

    def on_eval_batch_end(self, step: int, logs: Logs | None = None) -> None:
        self._reports["eval"].end_batch(logs)

    def on_predict_batch_end(self, step: int, logs: Logs | None = None) -> None:
        self._reports["predict"].end_batch(logs)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._reports["train"].show(logs)

    def on_eval_end(self, logs: Logs | None = None) -> None:
        self._reports["eval"].show(logs)
        self._print(f"Eval samples: {self._reports['eval'].samples}")

    def on_predict_end(self, logs: Logs | None = None) -> None:
        self._reports["predict"].show(logs)
        self._print(f"Predict samples: {self._reports['predict'].samples}")


class _ScalarLogger(Callback):
    """Writes `train/NAME` for each step and `eval/NAME` for each epoch, and closes when `fit` or `evaluate` ends."""

    epoch = train_step = 0
    _is_fitting = False

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._is_fitting, self.train_step = True, 0

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self.epoch = epoch

    def on_train_batch_end(self, step: int, logs: Logs | None = None) -> None:
        self.train_step += 1
        self._report("train", self.train_step, logs)

    def on_eval_end(self, logs: Logs | None = None) -> None:
        self._report("eval", self.epoch, logs)
        if not self._is_fitting:
            self._close()

    def on_train_end(self, logs: Logs | None = None) -> None:
        self._is_fitting = False
        self._close()

    def _report(self, mode: str, step: int, logs: Logs | None) -> None:
        if is_first_rank():
            values = {f"{mode}/{name}": number_in(logs, name) for name in self.params["metrics"]}
            self._write(mode, step, {tag: value for tag, value in values.items() if value is not None})

    def _write(self, mode: str, step: int, values: dict[str, float]) -> None:
        raise NotImplementedError

    def _close(self) -> None:
        raise NotImplementedError


class VisualDL(_ScalarLogger):
    """Logs the loss and metrics to a folder, through the package `visualdl`."""

    def __init__(self, log_dir: str | os.PathLike[str]) -> None:
        super().__init__()
        self.log_dir = log_dir
        self.writer: Any = None

    def _write(self, mode: str, step: int, values: dict[str, float]) -> None:
        if self.writer is None:
            self.writer = try_import("visualdl").LogWriter(os.fspath(self.log_dir))
        for tag, value in values.items():
            self.writer.add_scalar(tag=tag, step=step, value=value)

    def _close(self) -> None:
        if self.writer is not None:
            self.writer.close()
            self.writer = None


class WandbCallback(_ScalarLogger):
    """Logs the loss and metrics through the package `wandb`, whose `init` gets all the arguments."""

    def __init__(
        self,
        project: str | None = None,
        entity: str | None = None,
        name: str | None = None,
        dir: str | None = None,
        mode: str | None = None,
        job_type: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.wandb = try_import("wandb")
        self.wandb_args = dict(
            project=project, entity=entity, name=name, dir=dir, mode=mode, job_type=job_type, **kwargs
        )
        self._run = self._open()

    @property
    def run(self) -> Any:
        """The run that is logged to. A new one starts if the last has finished."""
        if self._run is None:
            self._run = self._open()
        return self._run

    def _open(self) -> Any:
        if not is_first_rank():
            return None
        if self.wandb.run is not None:
            warnings.warn("WandbCallback: logging to the open run; call wandb.finish() for a new one", stacklevel=3)
        run = self.wandb.run or self.wandb.init(**self.wandb_args)
        for axis, values in ("train/step", "train/*"), ("epoch", "eval/*"):
            run.define_metric(axis)
            run.define_metric(values, step_metric=axis)
        return run

    def _write(self, mode: str, step: int, values: dict[str, float]) -> None:
        self.run.log({"train/step" if mode == "train" else "epoch": step, **values})

    def _close(self) -> None:
        if self._run is not None:
            self._run.finish()
            self._run = None
