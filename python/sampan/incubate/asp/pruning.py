"""Which weights are pruned, and an optimizer that keeps them so. As in Paddle, weights are chosen by their names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

import sampan
from sampan.framework.mode import refuse_static
from sampan.incubate.asp.utils import MaskAlgo, create_mask
from sampan.nn.layer.layers import Layer, _snake_case

__all__ = ["add_supported_layer", "decorate", "prune_model", "reset_excluded_layers", "set_excluded_layers"]

# From a weight, m, n, the algorithm and the weight's name to the pruned weight and its mask.
Pruner = Callable[[np.ndarray, int, int, MaskAlgo, str], tuple[np.ndarray, np.ndarray]]


def _prune_inputs(weight: np.ndarray, m: int, n: int, algorithm: MaskAlgo, name: str) -> tuple[np.ndarray, np.ndarray]:
    has_few_inputs = weight.ndim in (2, 4) and weight.shape[weight.ndim // 4] < m
    mask = np.ones_like(weight) if has_few_inputs else create_mask(weight.T, algorithm, n, m).T
    return weight * mask, mask


_pruners: dict[str, Pruner] = dict.fromkeys(("fc", "linear", "conv2d"), _prune_inputs)
_excluded: list[str] = []


def _pruner_of(name: str) -> Pruner | None:
    if any(part in name for part in _excluded):
        return None
    layer, _, role = name.partition(".")
    keys = [name, layer, layer.rpartition("_")[0]] if "w_" in role else [name]
    return next((_pruners[key] for key in keys if key in _pruners), None)


def add_supported_layer(layer: str | Layer | type[Layer], pruning_func: Pruner | None = None) -> None:
    """Lets `prune_model` prune the weights of a class of layer, or of a layer or parameter with that name."""
    if not isinstance(layer, str):
        layer = _snake_case((layer if isinstance(layer, type) else type(layer)).__name__)
    _pruners[layer] = pruning_func or _prune_inputs


def set_excluded_layers(param_names: Iterable[str], main_program: None = None) -> None:
    """Spares each parameter whose name contains one of these."""
    if main_program is not None:
        raise NotImplementedError("asp.set_excluded_layers: main_program belongs to static mode")
    _excluded.extend([param_names] if isinstance(param_names, str) else param_names)


def reset_excluded_layers(main_program: None = None) -> None:
    """Undoes `set_excluded_layers`."""
    if main_program is not None:
        raise NotImplementedError("asp.reset_excluded_layers: main_program belongs to static mode")
    _excluded.clear()


def prune_model(
    model: Layer, n: int = 2, m: int = 4, mask_algo: str = "mask_1d", with_mask: bool = True
) -> dict[str, np.ndarray]:
    """Prunes the supported weights, and returns their masks by name. `with_mask` keeps those for `decorate`."""
    if not isinstance(model, Layer):
        raise TypeError(f"asp.prune_model: model must be a Layer, not {type(model).__name__}")
    if mask_algo.upper() not in MaskAlgo.__members__:
        raise ValueError(
            f"asp.prune_model: mask_algo must be mask_1d, mask_2d_greedy or mask_2d_best, not {mask_algo!r}"
        )
    masks = {}
    for param in model.parameters():
        if prune := _pruner_of(param.name):
            values = (param.astype("float32") if param.dtype is sampan.bfloat16 else param).numpy()
            pruned, masks[param.name] = prune(values, m, n, MaskAlgo[mask_algo.upper()], param.name)
            param.set_value(sampan.to_tensor(pruned).astype(param.dtype))
            if with_mask:
                param._asp_mask = sampan.to_tensor(masks[param.name]).astype(param.dtype)
    return masks


class OptimizerWithSparsityGuarantee:
    """An optimizer that zeros the pruned weights again after each step."""

    def __init__(self, optimizer: Any) -> None:
        self._optimizer = optimizer

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_optimizer"), name)

    def _parameters(self) -> dict[str, Any]:
        return {f"{param.name}.asp_mask": param for group in self._optimizer._as_groups() for param in group["params"]}

    def _apply_masks(self) -> None:
        for param in self._parameters().values():
            if hasattr(param, "_asp_mask"):
                param.set_value(param.detach() * param._asp_mask.astype(param.dtype))

    def step(self) -> None:
        """Steps, and masks."""
        self._optimizer.step()
        self._apply_masks()

    def minimize(self, loss: Any, *args: Any, **kwargs: Any) -> Any:
        """Minimises, and masks."""
        refuse_static("asp.minimize")
        result = self._optimizer.minimize(loss, *args, **kwargs)
        self._apply_masks()
        return result

    def state_dict(self) -> dict[str, Any]:
        """The optimizer's state, with the masks."""
        masks = {key: param._asp_mask for key, param in self._parameters().items() if hasattr(param, "_asp_mask")}
        return self._optimizer.state_dict() | masks

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restores what `state_dict` gave."""
        parameters = self._parameters()
        self._optimizer.set_state_dict({key: value for key, value in state_dict.items() if key not in parameters})
        for key in parameters.keys() & state_dict.keys():
            parameters[key]._asp_mask = sampan.to_tensor(state_dict[key])


def decorate(optimizer: Any) -> OptimizerWithSparsityGuarantee:
    """The optimizer, made to keep the zeros of `prune_model`."""
    return OptimizerWithSparsityGuarantee(optimizer)
