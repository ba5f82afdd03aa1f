"""The predictor, and the handles through which arrays go in and out of it."""

from __future__ import annotations

import enum
import operator
import threading
from collections.abc import Sequence
from os import fsencode
from typing import Any

import numpy as np

import sampan
from sampan import _C
from sampan.framework.dtypes import item_size, to_dtype
from sampan.inference.config import Config

__all__ = ["DataType", "Predictor", "Tensor", "create_predictor", "get_num_bytes_of_data_type"]


class DataType(enum.IntEnum):
    """The dtypes of a model's inputs and outputs."""

    FLOAT32 = 0
    INT64 = 1
    INT32 = 2
    UINT8 = 3
    INT8 = 4
    FLOAT16 = 5
    BOOL = 6
    FLOAT64 = 7
    BFLOAT16 = 8


def get_num_bytes_of_data_type(dtype: DataType) -> int:
    """The size of one element."""
    return item_size(to_dtype(dtype.name.lower()))


class _Slot(threading.local):
    """Each thread sees a value of its own."""

    value: Any = None
    announced_shape: list[int] | None = None


class Tensor:
    """A handle on one input or output of a predictor. What a thread puts in or gets out is that thread's alone."""

    def __init__(self, name: str, shape: list[int], dtype: Any) -> None:
        self._name, self._declared_shape, self._dtype = name, shape, dtype
        self._slot = _Slot()

    def name(self) -> str:
        return self._name

    def reshape(self, shape: Sequence[int]) -> None:
        """Announces the shape of the next array. It is optional, as the array's own shape is what counts."""
        self._slot.announced_shape = [operator.index(size) for size in shape]

    def copy_from_cpu(self, data: np.ndarray) -> None:
        """Sets the input to a copy of the array."""
        if not isinstance(data, np.ndarray):
            raise TypeError(f"copy_from_cpu: input {self._name} takes a NumPy array, not {type(data).__name__}")
        self.share_external_data(sampan.to_tensor(data))

    def share_external_data(self, data: Any) -> None:
        """Sets the input to a tensor, without copying it."""
        self._slot.value = data if isinstance(data, _C.Tensor) else sampan.to_tensor(data)
        self._slot.announced_shape = None

    def copy_to_cpu(self) -> np.ndarray:
        """A copy of the value."""
        if self._slot.value is None:
            raise RuntimeError(f"copy_to_cpu: {self._name} has no value; set the inputs and run on this thread first")
        return self._slot.value.numpy()

    def shape(self) -> list[int]:
        """The value's shape. Until there is one, the model's, with -1 for an open size."""
        if self._slot.announced_shape is not None:
            return list(self._slot.announced_shape)
        return list(self._declared_shape if self._slot.value is None else self._slot.value.shape)

    def type(self) -> DataType:
        """The dtype that the model declares."""
        if self._dtype.name not in DataType.__members__:
            raise TypeError(f"type: {self._name} is {self._dtype}, which inference.DataType has no name for")
        return DataType[self._dtype.name]


def _handle(caller: str, handles: list[Tensor], name: str) -> Tensor:
    for handle in handles:
        if handle.name() == name:
            return handle
    raise ValueError(f"Predictor.{caller}: there is no {name!r} among {[handle.name() for handle in handles]}")


class Predictor:
    """Runs a model. Threads may share one, as each has its own inputs and outputs."""

    def __init__(self, config: Config) -> None:
        if not isinstance(config, Config):
            raise TypeError(f"create_predictor: expected a Config, got {type(config).__name__}")
        self._attach(_C.Predictor(*map(fsencode, config._files()), config.cpu_math_library_num_threads()))

    def _attach(self, engine: Any) -> None:
        self._engine = engine
        self._inputs = [Tensor(*description) for description in engine.inputs]
        self._outputs = [Tensor(*description) for description in engine.outputs]

    def get_input_names(self) -> list[str]:
        return [handle.name() for handle in self._inputs]

    def get_output_names(self) -> list[str]:
        return [handle.name() for handle in self._outputs]

    def get_input_handle(self, name: str) -> Tensor:
        return _handle("get_input_handle", self._inputs, name)

    def get_output_handle(self, name: str) -> Tensor:
        return _handle("get_output_handle", self._outputs, name)

    def run(self, inputs: Sequence[Any] | None = None) -> Any:
        """Runs on the values in the input handles. Given a list of inputs instead, it returns the list of outputs."""
        if inputs is None:
            tensors = [handle._slot.value for handle in self._inputs]
        elif isinstance(inputs, list | tuple):
            tensors = [x if isinstance(x, _C.Tensor) else sampan.to_tensor(x) for x in inputs]
        else:
            raise TypeError(f"Predictor.run: expected a list of inputs, got {type(inputs).__name__}")
        # A run that fails must not leave the last one's outputs to be read as its own.
        for handle in self._outputs:
            handle._slot.value = None
        outputs = self._engine.run(tensors)
        for handle, output in zip(self._outputs, outputs):
            handle._slot.value = output
        return True if inputs is None else outputs

    def clone(self) -> Predictor:
        """A predictor with handles of its own, which shares this one's weights."""
        twin = Predictor.__new__(Predictor)
        twin._attach(self._engine)
        return twin

    def clear_intermediate_tensor(self) -> None:
        """Does nothing, as a run frees each intermediate value after its last use."""

    try_shrink_memory = clear_intermediate_tensor


def create_predictor(config: Config) -> Predictor:
    """Loads the model that the config names."""
    return Predictor(config)
