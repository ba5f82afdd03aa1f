"""`jit.load`: an exported model as a layer."""

from __future__ import annotations

import os
from typing import Any

import sampan
from sampan import _C
from sampan._C import Tensor
from sampan.nn.layer.layers import Layer
from sampan.nn.parameter import Parameter
from sampan.static.input import InputSpec
from sampan.utils.layers_utils import flatten

__all__ = ["TranslatedLayer", "load"]


class TranslatedLayer(Layer):
    """A loaded model. Its parameters can be trained, but it computes as it was exported, in either mode."""

    def __init__(self, model: Any, parameters: list[tuple[str, Tensor, bool]]) -> None:
        super().__init__()
        self._model = model
        self._stored_count = len(parameters)
        for i, (name, tensor, trainable) in enumerate(parameters):
            self.add_parameter(f"param_{i}", Parameter(tensor, name=name, trainable=trainable))
        self.eval()

    def forward(self, *inputs: Any) -> Tensor | list[Tensor]:
        """Takes the model's inputs in order, and returns its one output or a list of them."""
        tensors = [x if isinstance(x, Tensor) else sampan.to_tensor(x) for x in flatten(inputs)]
        if len(tensors) != self._model.input_count - self._stored_count:
            names = [spec.name for spec in self._input_spec()]
            raise ValueError(f"TranslatedLayer: the model takes the inputs {names} and got {len(tensors)}")
        outputs = self._model.run(tensors + [self._parameters[f"param_{i}"] for i in range(self._stored_count)])
        return outputs[0] if len(outputs) == 1 else outputs

    def _input_spec(self) -> list[InputSpec]:
        inputs = self._model.inputs[: self._model.input_count - self._stored_count]
        return [InputSpec(shape, dtype, name) for name, shape, dtype in inputs]


def model_files(prefix: str) -> tuple[str, str]:
    """The program and the weights that a path without a suffix stands for."""
    is_legacy = not os.path.exists(prefix + ".json") and os.path.exists(prefix + ".pdmodel")
    return prefix + (".pdmodel" if is_legacy else ".json"), prefix + ".pdiparams"


def load(path: str | os.PathLike[str], **configs: Any) -> TranslatedLayer:
    """Loads `path`.json and `path`.pdiparams, or from the folder `path` the files that `model_filename` and
    `params_filename` name."""
    if unknown := configs.keys() - {"model_filename", "params_filename"}:
        raise ValueError(f"jit.load: the option {min(unknown)} is not supported")
    path = os.fsdecode(path)
    program, weights = model_files(path)
    if configs.get("model_filename"):
        program = os.path.join(path, configs["model_filename"])
        weights = os.path.splitext(program)[0] + ".pdiparams"
    if configs.get("params_filename"):
        weights = os.path.join(os.path.dirname(program), configs["params_filename"])
    return TranslatedLayer(*_C.load_model(os.fsencode(program), os.fsencode(weights)))
