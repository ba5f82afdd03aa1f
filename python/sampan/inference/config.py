"""Which model a predictor runs, and how."""

from __future__ import annotations

import enum
import operator
import os
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from sampan import _C

__all__ = ["Config", "PlaceType", "PrecisionType", "XpuConfig"]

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


class XpuConfig:
    """Settings for an XPU, which take no effect, as `Config.enable_xpu` is refused."""

    context = l3_ptr = stream = None
    context_gm_size = -1
    device_id = l3_size = l3_autotune_size = conv_autotune_level = fc_autotune_level = 0
    conv_autotune_file = fc_autotune_file = ""
    conv_autotune_file_writeback = fc_autotune_file_writeback = False
    gemm_compute_precision = quant_post_dynamic_weight_precision = 1
    quant_post_dynamic_activation_method = transformer_softmax_optimize_level = 0
    quant_post_static_gelu_out_threshold = 10.0
    transformer_encoder_adaptive_seqlen = True

    def __init__(self) -> None:
        self.quant_post_dynamic_op_types: list[str] = []


class PassBuilder:
    """Names of Paddle's passes. They are hints: the lists start empty, and sampan's own passes always run."""

    def __init__(self, passes: Iterable[str] = (), analysis_passes: Iterable[str] = ()) -> None:
        self._passes, self._analysis_passes = list(passes), list(analysis_passes)

    def all_passes(self) -> list[str]:
        return list(self._passes)

    def set_passes(self, passes: Iterable[str]) -> None:
        self._passes = list(passes)

    def append_pass(self, name: str) -> None:
        self._passes.append(name)

    def insert_pass(self, index: int, name: str) -> None:
        self._passes.insert(index, name)

    def delete_pass(self, name: str) -> None:
        self._passes = [other for other in self._passes if other != name]

    def analysis_passes(self) -> list[str]:
        return list(self._analysis_passes)

    def append_analysis_pass(self, name: str) -> None:
        self._analysis_passes.append(name)

    def debug_string(self) -> str:
        return "".join(f"{name}\n" for name in self._passes)

    def turn_on_debug(self) -> None:
        """A hint."""


def _hint(self: Config, *args: Any, **kwargs: Any) -> None:
    """Tunes a part of Paddle's engine. It is accepted, and changes nothing."""


def _setting(name: str, default: Any) -> Callable[[Config], Any]:
    return lambda self: self._settings.get(name, default)


def _switch(name: str, default: bool = False) -> tuple[Callable[..., None], Callable[[Config], bool]]:
    def switch(self: Config, x: bool = True) -> None:
        """A hint: it changes only what the matching query returns."""
        self._settings[name] = bool(x)

    return switch, _setting(name, default)


def _turn(name: str, state: bool) -> Callable[..., None]:
    def turn(self: Config, *args: Any, **kwargs: Any) -> None:
        """A hint: it changes only what the matching query returns."""
        self._settings[name] = state

    return turn


def _option(name: str) -> tuple[Callable[..., None], Callable[[Config], bool]]:
    return _turn(name, True), _setting(name, False)


def _always(value: Any) -> Callable[[Config], Any]:
    return lambda self: value


def _refused(name: str, what: str) -> Callable[..., NoReturn]:
    def refuse(self: Config, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"Config.{name}: {what} is not supported; models run on the CPU in their own dtypes")

    return refuse


def _first_bytes(name: str, buffer: Any, size: int) -> bytes:
    view = memoryview(buffer.encode() if isinstance(buffer, str) else buffer).cast("B")
    if not 0 <= operator.index(size) <= len(view):
        raise ValueError(f"Config.set_model_buffer: the {name} has {len(view)} bytes, and its size is given as {size}")
    return buffer if isinstance(buffer, bytes) and size == len(view) else view[:size].tobytes()


class Config:
    """Names a model: `Config(program, weights)`, `Config(folder, prefix)`, or one file, prefix or folder."""

    Precision = PrecisionType
    Float32, Int8, Half, Bfloat16 = PrecisionType

    def __init__(self, model: Path | Config | None = None, params: Path | None = None) -> None:
        self._folder = self._program = self._weights = ""
        self._buffers: tuple[bytes, bytes] | None = None
        self._threads = 0
        self._settings: dict[str, Any] = {}
        self._passes = PassBuilder()
        if isinstance(model, Config):
            passes = PassBuilder(model._passes.all_passes(), model._passes.analysis_passes())
            vars(self).update(vars(model), _settings=dict(model._settings), _passes=passes)
        elif model is not None:
            self.set_model(model, params)

    def set_model(self, model: Path, params: Path | None = None) -> None:
        """Takes the same paths as the constructor."""
        self._buffers = None
        if params is None:
            self._folder, self._program, self._weights = os.fsdecode(model), "", ""
        else:
            self._program, self._weights = _C.find_model(os.fsdecode(model), os.fsdecode(params))

    def set_prog_file(self, path: Path) -> None:
        self._program, self._buffers = os.fsdecode(path), None

    def set_params_file(self, path: Path) -> None:
        self._weights = os.fsdecode(path)

    def set_model_buffer(self, prog_buffer: bytes, prog_size: int, params_buffer: bytes, params_size: int) -> None:
        """Takes the contents of the two files, in either format."""
        program = _first_bytes("program", prog_buffer, prog_size)
        self._buffers = program, _first_bytes("weights buffer", params_buffer, params_size)
        self._folder = self._program = self._weights = ""

    def model_dir(self) -> str:
        return self._folder

    def prog_file(self) -> str:
        return self._program

    def params_file(self) -> str:
        return self._weights

    def model_from_memory(self) -> bool:
        return self._buffers is not None

    def _load(self) -> Any:
        if self._buffers is not None:
            return _C.Predictor.from_memory(*self._buffers, self._threads)
        if not self._program and not self._folder:
            raise ValueError("create_predictor: the config names no model")
        program, weights = (self._program, "") if self._program else _C.find_model(self._folder, None)
        return _C.Predictor(program, self._weights or weights, self._threads)

    def set_cpu_math_library_num_threads(self, count: int) -> None:
        """Limits the threads of each run. Without a limit a run may use the whole pool."""
        if operator.index(count) < 0:
            raise ValueError(f"Config.set_cpu_math_library_num_threads: the count is {count}; it must not be negative")
        self._threads = min(max(operator.index(count), 1), 1 << 16)

    def cpu_math_library_num_threads(self) -> int:
        """The limit that was set, or 0."""
        return self._threads

    def enable_profile(self) -> None:
        """Makes a predictor time its steps, and print the totals when it is destroyed."""
        self._settings["enable_profile"] = True

    profile_enabled = _setting("enable_profile", False)

    def summary(self) -> str:
        """The files, the thread limit and the switches that were set, a line each."""
        files = ("in memory",) * 2 if self._buffers else (self._program or self._folder, self._weights)
        facts = {"model_file": files[0], "params_file": files[1], "cpu_math_thread": self._threads or "all"}
        return "".join(f"{name}: {value}\n" for name, value in (facts | self._settings).items())

    def pass_builder(self) -> PassBuilder:
        return self._passes

    def delete_pass(self, name: str) -> None:
        self._passes.delete_pass(name)

    enable_onednn, onednn_enabled = enable_mkldnn, mkldnn_enabled = _switch("enable_mkldnn", True)
    disable_onednn = disable_mkldnn = _turn("enable_mkldnn", False)
    enable_onnxruntime, onnxruntime_enabled = _option("use_onnxruntime")
    disable_onnxruntime = _turn("use_onnxruntime", False)
    enable_openvino_engine, openvino_engine_enabled = _option("use_openvino")
    enable_new_ir, new_ir_enabled = _switch("new_ir")
    switch_ir_optim, ir_optim = _switch("ir_optim", True)
    switch_specify_input_names, specify_input_name = _switch("specify_input_names")
    switch_use_feed_fetch_ops, use_feed_fetch_ops_enabled = _switch("use_feed_fetch_ops")
    disable_glog_info, glog_info_disabled = _switch("disable_log")

    disable_gpu = enable_memory_optim = enable_new_executor = set_optimization_level = enable_cinn = _hint
    set_mkldnn_cache_capacity = set_onednn_cache_capacity = set_mkldnn_op = set_onednn_op = _hint
    disable_mkldnn_fc_passes = disable_onednn_fc_passes = enable_ort_optimization = enable_custom_passes = _hint
    set_optim_cache_dir = enable_save_optim_model = use_optimized_model = switch_ir_debug = _hint
    # These permit a lower precision, and do not demand it.
    enable_mkldnn_bfloat16 = enable_onednn_bfloat16 = set_bfloat16_op = enable_low_precision_io = _hint
    exp_enable_mixed_precision_ops = exp_disable_mixed_precision_ops = _hint

    enable_use_gpu = _refused("enable_use_gpu", "a GPU")
    enable_tensorrt_engine = _refused("enable_tensorrt_engine", "TensorRT")
    collect_shape_range_info = _refused("collect_shape_range_info", "collecting shapes for TensorRT")
    enable_xpu = _refused("enable_xpu", "an XPU")
    enable_ipu = _refused("enable_ipu", "an IPU")
    load_ipu_config = _refused("load_ipu_config", "an IPU")
    enable_custom_device = _refused("enable_custom_device", "a custom device")
    enable_mkldnn_int8 = _refused("enable_mkldnn_int8", "quantization")
    enable_onednn_int8 = _refused("enable_onednn_int8", "quantization")
    to_native_config = _refused("to_native_config", "the native engine of Paddle 1.x")
    use_gpu = use_xpu = tensorrt_engine_enabled = shape_range_info_collected = _always(False)
    mkldnn_int8_enabled = onednn_int8_enabled = _always(False)
    gpu_device_id, memory_pool_init_size_mb, fraction_of_gpu_memory_for_pool = _always(0), _always(100), _always(0.0)
    tensorrt_precision_mode = _always(PrecisionType.Float32)

    # The rest tunes what is refused above, and so takes no effect.
    enable_tensorrt_dla, tensorrt_dla_enabled = _option("tensorrt_dla")
    enable_tensorrt_explicit_quantization, tensorrt_explicit_quantization_enabled = _option("tensorrt_quantization")
    enable_tensorrt_inspector, tensorrt_inspector_enabled = _option("tensorrt_inspector")
    enable_tensorrt_varseqlen, tensorrt_varseqlen_enabled = _option("tensorrt_varseqlen")
    set_trt_dynamic_shape_info, tensorrt_dynamic_shape_enabled = _option("tensorrt_dynamic_shape")
    enable_tensorrt_memory_optim = mark_trt_engine_outputs = exp_specify_tensorrt_subgraph_precision = _hint
    exp_disable_tensorrt_ops = exp_disable_tensorrt_subgraph = exp_disable_tensorrt_dynamic_shape_ops = _hint
    exp_enable_use_cutlass = exp_sparse_conv_using_buffer = set_ipu_config = set_ipu_custom_info = _hint

    def enable_tuned_tensorrt_dynamic_shape(
        self, shape_range_info_path: str = "", allow_build_at_runtime: bool = True
    ) -> None:
        self._settings.update(
            tensorrt_tuned=True, shape_range_info_path=shape_range_info_path, tensorrt_builds=allow_build_at_runtime
        )

    tuned_tensorrt_dynamic_shape = _setting("tensorrt_tuned", False)
    shape_range_info_path = _setting("shape_range_info_path", "")
    trt_allow_build_at_runtime = _setting("tensorrt_builds", False)

    def set_tensorrt_optimization_level(self, level: int) -> None:
        self._settings["tensorrt_optimization_level"] = level

    tensorrt_optimization_level = _setting("tensorrt_optimization_level", 3)

    def set_xpu_config(self, config: XpuConfig) -> None:
        self._settings["xpu_config"] = config

    def xpu_config(self) -> XpuConfig:
        config = XpuConfig()
        vars(config).update(vars(self._settings.get("xpu_config", config)))
        return config

    def set_xpu_device_id(self, device_id: int = 0) -> None:
        config = self.xpu_config()
        config.device_id = device_id
        self.set_xpu_config(config)

    def xpu_device_id(self) -> int:
        return self.xpu_config().device_id
