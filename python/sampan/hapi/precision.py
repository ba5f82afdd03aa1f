"""The mixed precision that `Model.prepare` was asked for."""

from __future__ import annotations

import contextlib
from typing import Any

import sampan
from sampan._C import Tensor

_CAST_OPTIONS = {"level", "dtype", "custom_white_list", "custom_black_list"}
_SCALER_OPTIONS = {
    *("init_loss_scaling", "incr_ratio", "decr_ratio", "incr_every_n_steps", "decr_every_n_nan_or_inf"),
    "use_dynamic_loss_scaling",
}


class Precision:
    """The parts of a training step that `amp_configs` changes."""

    def __init__(self, amp_configs: str | dict[str, Any] | None = None) -> None:
        configs = {"level": amp_configs or "O0"} if not amp_configs or isinstance(amp_configs, str) else amp_configs
        self._cast: dict[str, Any] = {"level": "O1"} | {key: configs[key] for key in _CAST_OPTIONS & configs.keys()}
        if self._cast["level"] not in ("O0", "O1", "O2"):
            raise ValueError(f"Model.prepare: the amp level must be 'O0', 'O1' or 'O2', not {self._cast['level']!r}")
        if unknown := configs.keys() - _CAST_OPTIONS - _SCALER_OPTIONS:
            known = sorted(_CAST_OPTIONS | _SCALER_OPTIONS)
            raise ValueError(f"Model.prepare: amp_configs has {sorted(unknown)}, but takes only {known}")
        self.casts_weights = self._cast["level"] == "O2"
        self.scaler: Any = None
        if self._cast["level"] != "O0":
            self.scaler = sampan.amp.GradScaler(**{key: configs[key] for key in _SCALER_OPTIONS & configs.keys()})

    def cast_weights(self, network: Any, optimizer: Any) -> None:
        if self.casts_weights:
            sampan.amp.decorate(network, optimizer, "O2", self._cast.get("dtype", "float16"))

    def forward(self, training: bool) -> contextlib.AbstractContextManager[Any]:
        if self.casts_weights or (training and self.scaler is not None):
            return sampan.amp.auto_cast(**self._cast)
        return contextlib.nullcontext()

    def widened(self, outputs: list[Any]) -> list[Any]:
        """For the loss, whose sums and whose scaled gradient overflow in float16."""
        halves = () if self.scaler is None else (sampan.float16, sampan.bfloat16)
        return [x.astype("float32") if isinstance(x, Tensor) and x.dtype in halves else x for x in outputs]

    def backward(self, loss: Tensor) -> None:
        (loss if self.scaler is None else self.scaler.scale(loss)).backward()

    def step(self, optimizer: Any) -> None:
        if self.scaler is None:
            optimizer.step()
        else:
            self.scaler.step(optimizer)
            self.scaler.update()
