"""`jit.load`: an exported model as a layer."""

from __future__ import annotations

import os
from collections.abc import Mapping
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

    def __init__(
        self, model: Any, parameters: list[tuple[str, Tensor, bool]], notes: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__()
        self._model = model
        self._keys: list[str] = []
        for i, (name, tensor, trainable) in enumerate(parameters):
            note = (notes or {}).get(name, {})
            key = note.get("structured_name")
            self._keys.append(key if isinstance(key, str) and key not in self._parameters else f"param_{i}")
            trainable = trainable and note.get("trainable", True) and not note.get("stop_gradient")
            self._parameters[self._keys[-1]] = Parameter(tensor, name=name, trainable=bool(trainable))
        self.eval()

    def forward(self, *inputs: Any) -> Tensor | list[Tensor]:
        """Takes the model's inputs in order, and returns its one output or a list of them."""
        tensors = [x if isinstance(x, Tensor) else sampan.to_tensor(x) for x in flatten(inputs)]
        if len(tensors) != self._model.input_count - len(self._keys):
            names = [spec.name for spec in self._input_spec()]
            raise ValueError(f"TranslatedLayer: the model takes the inputs {names} and got {len(tensors)}")
        outputs = self._model.run(tensors + [self._parameters[key] for key in self._keys])
        return outputs[0] if len(outputs) == 1 else outputs

    def _input_spec(self) -> list[InputSpec]:
        inputs = self._model.inputs[: self._model.input_count - len(self._keys)]
        return [InputSpec(shape, dtype, name) for name, shape, dtype in inputs]


def _read_notes(path: str) -> Mapping[str, Any]:
    """What Paddle 2 notes beside the weights: by parameter, its key in the state dict and whether it is trained."""
    if not os.path.isfile(path):
        return {}
    notes = sampan.load(path)
    if not isinstance(notes, dict) or not all(isinstance(note, dict) for note in notes.values()):
        raise ValueError(f"jit.load: {path} does not describe the parameters of a model")
    return notes


def load(path: str | os.PathLike[str], **configs: Any) -> TranslatedLayer:
    """Loads a model of Paddle 1, 2 or 3 from its path without a suffix, or from its folder. In a folder,
    `model_filename` and `params_filename` name the files."""
    if unknown := configs.keys() - {"model_filename", "params_filename"}:
        raise ValueError(f"jit.load: the option {min(unknown)} is not supported")
    path = os.fsdecode(path)
    if configs.get("model_filename"):
        path = os.path.join(path, configs["model_filename"])
    else:
        # A prefix wins over a folder of the same name.
        path = next(filter(os.path.isfile, [path + ".json", path + ".pdmodel"]), path)
    program, weights = _C.find_model(path, None)
    if configs.get("params_filename"):
        weights = os.path.join(os.path.dirname(program), configs["params_filename"])
    model, parameters = _C.load_model(os.fsencode(program), os.fsencode(weights))
    return TranslatedLayer(model, parameters, _read_notes(weights + ".info"))
