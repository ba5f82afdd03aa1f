"""`inference`: running a function through the predictor."""

from __future__ import annotations

import functools
import inspect
import os
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import sampan
from sampan._C import Tensor
from sampan.inference import Config, Predictor, create_predictor
from sampan.jit.export import _evaluating
from sampan.nn.layer.layers import Layer
from sampan.static.input import InputSpec
from sampan.utils.layers_utils import flatten, pack_sequence_as

__all__ = ["inference", "is_inference_mode"]

_MOST_PREDICTORS = 16


def is_inference_mode(function: Any) -> bool:
    """Whether a function, or a layer's `forward`, has been through `inference`."""
    return hasattr(function.forward if isinstance(function, Layer) else function, "_predictors")


def _compile(function: Callable[..., Any], arguments: Any, folder: str | os.PathLike[str] | None) -> Predictor:
    leaves = flatten(arguments)

    def traced(inputs: list[Tensor]) -> Any:
        supply = iter(inputs)
        args, kwargs = pack_sequence_as(arguments, [next(supply) if isinstance(x, Tensor) else x for x in leaves])
        return function(*args, **kwargs)

    candidates = getattr(function, "__self__", None), *leaves
    owner = next((x for x in candidates if isinstance(x, Layer)), None)
    with tempfile.TemporaryDirectory() as scratch, _evaluating(owner):
        prefix = os.path.join(folder or scratch, getattr(function, "__name__", "model"))
        sampan.jit.save(traced, prefix, [[InputSpec(x.shape, x.dtype) for x in leaves if isinstance(x, Tensor)]])
        return create_predictor(Config(prefix + ".json", prefix + ".pdiparams"))


def _predicting(function: Callable[..., Any], folder: str | os.PathLike[str] | None) -> Callable[..., Any]:
    predictors: dict[str, tuple[Predictor, list[Any]]] = {}
    signature = inspect.signature(function)

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        arguments = call.args, call.kwargs
        leaves = flatten(arguments)
        key = repr(pack_sequence_as(arguments, list(map(_described, leaves))))
        if key not in predictors:
            if len(predictors) == _MOST_PREDICTORS:
                del predictors[next(iter(predictors))]
            # An object that is known by its id must not be freed, and give that id to another.
            predictors[key] = _compile(function, arguments, folder), [x for x in leaves if not isinstance(x, Tensor)]
        results = predictors[key][0].run([x for x in leaves if isinstance(x, Tensor)])
        return results if len(results) > 1 else results[0]

    vars(run)["_predictors"] = predictors
    return run


def _described(leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        return list(leaf.shape), leaf.dtype
    return leaf if isinstance(leaf, int | float | str | None) else (type(leaf), id(leaf))


def inference(
    function: Any = None,
    cache_static_model: bool = False,
    save_model_dir: str | os.PathLike[str] | None = None,
    memory_pool_init_size_mb: int = 1000,
    precision_mode: str = "float32",
    switch_ir_optim: bool = True,
    switch_ir_debug: bool = False,
    enable_cinn: bool = False,
    with_trt: bool = False,
    trt_precision_mode: str = "float32",
    trt_use_static: bool = False,
    collect_shape: bool = False,
    enable_new_ir: bool = False,
    exp_enable_use_cutlass: bool = False,
    delete_pass_lists: Sequence[str] | None = None,
    skip_prune_program: bool = False,
) -> Any:
    """Makes a function, method or layer run in the predictor, in eval mode and with its weights as they first were.

    It is exported, into `save_model_dir` if given, for each new set of shapes and plain arguments; the last 16 are
    kept. The other options are hints.
    """
    if with_trt or precision_mode != "float32":
        raise NotImplementedError("incubate.inference: with_trt, and a precision_mode but float32, need a GPU")

    def decorate(target: Any) -> Any:
        if is_inference_mode(target):
            return target
        if not isinstance(target, Layer):
            return _predicting(target, save_model_dir)
        vars(target)["forward"] = _predicting(target.forward, save_model_dir)
        return target

    return decorate if function is None else decorate(function)
