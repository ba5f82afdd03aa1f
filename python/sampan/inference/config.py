"""Which model a predictor runs, and how."""

from __future__ import annotations

import enum
import operator
import os
from collections.abc import Callable
from typing import Any, NoReturn

from sampan.jit.translated_layer import model_files

__all__ = ["Config", "PlaceType", "PrecisionType"]

Path = str | os.PathLike[str]


class PrecisionType(enum.IntEnum):
    """The precisions that a device may be asked to compute in."""

    Float32 = 0
    Int8 = 1
    Half = 2
    Bfloat16 = 3


class PlaceType(enum.IntEnum):
    """The kinds of device."""

    UNK = -1
    CPU = 0
    GPU = 1
    XPU = 2
    CUSTOM = 4


def _hint(self: Config, *args: Any, **kwargs: Any) -> None:
    """Tunes a part of Paddle's engine. It is accepted, and changes nothing."""


def _switch(setting: str, default: bool = True) -> Callable[..., None]:
    def switch(self: Config, x: bool = default) -> None:
        """A hint: it changes only what the matching query returns."""
        self._switches[setting] = bool(x)

    return switch


def _query(setting: str, unset: bool = True) -> Callable[[Config], bool]:
    return lambda self: self._switches.get(setting, unset)


def _refused(name: str, what: str) -> Callable[..., NoReturn]:
    def refuse(self: Config, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"Config.{name}: {what} is not supported; models run on the CPU in their own dtypes")

    return refuse


class Config:
    """Names a model: `Config(program, weights)`, `Config(folder, prefix)`, or a folder that holds one model."""

    Precision = PrecisionType

    def __init__(self, model: Path | Config | None = None, params: Path | None = None) -> None:
        self._folder = self._program = self._weights = ""
        self._threads: int | None = None
        self._switches: dict[str, bool] = {}
        if isinstance(model, Config):
            vars(self).update(vars(model), _switches=dict(model._switches))
        elif model is not None:
            self.set_model(model, params)

    def set_model(self, model: Path, params: Path | None = None) -> None:
        """Takes the same paths as the constructor."""
        first = os.fsdecode(model)
        if params is None:
            self._folder, self._program, self._weights = first, "", ""
        elif os.path.isdir(first):
            self._program, self._weights = model_files(os.path.join(first, os.fsdecode(params)))
        else:
            self._program, self._weights = first, os.fsdecode(params)

    def set_prog_file(self, path: Path) -> None:
        self._program = os.fsdecode(path)

    def set_params_file(self, path: Path) -> None:
        self._weights = os.fsdecode(path)

    def model_dir(self) -> str:
        return self._folder

    def prog_file(self) -> str:
        return self._program

    def params_file(self) -> str:
        return self._weights

    def set_cpu_math_library_num_threads(self, count: int) -> None:
        """Limits the threads of each run. Without a limit a run may use the whole pool."""
        if operator.index(count) < 0:
            raise ValueError(f"Config.set_cpu_math_library_num_threads: the count is {count}; it must not be negative")
        self._threads = min(max(operator.index(count), 1), 1 << 16)

    def cpu_math_library_num_threads(self) -> int:
        """The limit that was set, or 0."""
        return self._threads or 0

    def use_gpu(self) -> bool:
        return False

    use_xpu = tensorrt_engine_enabled = use_gpu

    def summary(self) -> str:
        """The files and the thread limit, as text."""
        threads = self._threads or "all"
        return (
            f"model_file: {self._program or self._folder}\nparams_file: {self._weights}\ncpu_math_thread: {threads}\n"
        )

    def _files(self) -> tuple[str, str]:
        if self._program:
            return self._program, self._weights
        if not self._folder:
            raise ValueError("create_predictor: the config names no model")
        if not os.path.isdir(self._folder):
            stem, suffix = os.path.splitext(self._folder)
            return (self._folder, stem + ".pdiparams") if suffix in (".json", ".pdmodel") else model_files(self._folder)
        names = os.listdir(self._folder)
        # Other JSON files often lie beside a model, so one with weights is preferred.
        found = [name for name in names if name.endswith(".pdiparams")] or [n for n in names if n.endswith(".json")]
        if len(found) != 1:
            kind = ValueError if found else FileNotFoundError
            raise kind(f"{self._folder}: it holds {len(found)} models, not one; name the program and its weights")
        return model_files(os.path.join(self._folder, os.path.splitext(found[0])[0]))

    enable_mkldnn = enable_onednn = _switch("onednn")
    disable_mkldnn = disable_onednn = _switch("onednn", False)
    mkldnn_enabled = onednn_enabled = _query("onednn")
    switch_ir_optim, ir_optim = _switch("ir_optim"), _query("ir_optim")
    enable_new_ir, new_ir_enabled = _switch("new_ir"), _query("new_ir")
    disable_glog_info, glog_info_disabled = _switch("quiet"), _query("quiet", False)
    switch_use_feed_fetch_ops, use_feed_fetch_ops_enabled = _switch("feed_fetch"), _query("feed_fetch", False)

    disable_gpu = delete_pass = enable_memory_optim = enable_new_executor = set_optimization_level = _hint
    set_mkldnn_cache_capacity = set_onednn_cache_capacity = set_mkldnn_op = set_onednn_op = _hint
    set_optim_cache_dir = switch_ir_debug = switch_specify_input_names = enable_cinn = _hint
    # This permits a lower precision, and does not demand it.
    enable_mkldnn_bfloat16 = enable_onednn_bfloat16 = _hint

    enable_use_gpu = _refused("enable_use_gpu", "a GPU")
    enable_tensorrt_engine = _refused("enable_tensorrt_engine", "TensorRT")
    enable_xpu = _refused("enable_xpu", "an XPU")
    enable_custom_device = _refused("enable_custom_device", "a custom device")
    enable_mkldnn_int8 = _refused("enable_mkldnn_int8", "quantization")
    enable_onednn_int8 = _refused("enable_onednn_int8", "quantization")
