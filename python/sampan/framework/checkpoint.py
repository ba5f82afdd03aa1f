"""How Paddle lays tensors out in the pickle of a .pdparams or .pdopt file.

A state dict holds bare arrays and a table of the tensors' names. In any other object a tensor is a (name, array) pair.
Paddle cannot save a sparse tensor; we write the call of its public function that makes it again.
"""

from __future__ import annotations

import collections
import copyreg
import math
import pickle
import types
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np

import sampan
from sampan.framework.dtypes import DataType
from sampan.framework.size import Size
from sampan.tensor.dense_tensor import DenseTensor

__all__ = ["NAME_TABLE", "restore", "write_checkpoint"]

NAME_TABLE = "StructuredToParameterName@@"
_PIECE_TABLE = "UnpackBigParamInfor@@"
_LARGEST_PIECE_BYTES = 2**30 - 1  # under protocols 2 and 3
_BARE_TENSOR_TYPES = frozenset(
    [
        "bool",
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint16",
        "float16",
        "float32",
        "float64",
        "complex64",
        "complex128",
    ]
)


def _is_pair(value: Any) -> bool:
    match value:
        case (str(), np.ndarray() as array) if type(value) is tuple:
            return array.dtype.kind in "biufc"
    return False


def _parts(value: Any) -> Any:
    if isinstance(value, types.SimpleNamespace):
        return vars(value).values()
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list | tuple | collections.deque) else ()


def _within(root: Any) -> Iterator[Any]:
    """Everything in nested containers, once."""
    seen, waiting = set(), [root]
    while waiting:
        if id(value := waiting.pop()) not in seen:
            seen.add(id(value))
            waiting += _parts(value)
            yield value


def _is_state_dict(obj: Any) -> bool:
    def is_entry(value: Any) -> bool:
        if isinstance(value, dict):
            return not any(isinstance(part, sampan.Tensor) for part in _within(value))
        return isinstance(value, sampan.Tensor)

    return isinstance(obj, dict) and all(map(is_entry, obj.values()))


class _SparseMaker:
    """Pickles as a function of `paddle.sparse`."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *parts: Any) -> sampan.Tensor:
        return getattr(sampan.sparse, self.__name__)(*parts)

    def __reduce__(self) -> str:
        return self.__name__


class _Elements:
    """Pickles as a tensor's array, which is only made when its turn comes."""

    def __init__(self, tensor: sampan.Tensor) -> None:
        self._tensor = tensor

    def __reduce__(self) -> Any:
        if self._tensor.is_sparse():
            maker = _SparseMaker("sparse_coo_tensor" if self._tensor.is_sparse_coo() else "sparse_csr_tensor")
            return maker, (*(part.numpy() for part in self._tensor._parts().values()), list(self._tensor.shape))
        return self._tensor.numpy().__reduce__()


class _Pickler(pickle._Pickler):
    """Writes no name of ours. Only Python's own pickler can write a name that it cannot import."""

    write: Callable[[bytes], None]

    def save_global(self, obj: Any, name: str | None = None) -> None:
        if obj is DataType:
            self.write(pickle.GLOBAL + b"paddle\ndtype\n")
        elif isinstance(obj, _SparseMaker):
            self.write(pickle.GLOBAL + f"paddle.sparse\n{obj.__name__}\n".encode())
        else:
            super().save_global(obj, name)  # type: ignore[misc]

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, sampan.Tensor):
            return _Elements(obj).__reduce__() if obj.is_sparse() else (tuple, ((obj.name, _Elements(obj)),))
        if isinstance(obj, DenseTensor):
            return np.asarray(obj).__reduce__()
        if isinstance(obj, DataType):
            return copyreg.__newobj__, (DataType,), obj.value  # type: ignore[attr-defined]
        if isinstance(obj, Size):
            return list, (list(obj),)
        if isinstance(obj, sampan.nn.Layer):
            raise ValueError(f"save: cannot store the layer {type(obj).__name__}; save its state_dict()")
        return NotImplemented


def _cut_large_arrays(stored: dict[Any, Any], tensors: dict[Any, sampan.Tensor]) -> None:
    for key, tensor in tensors.items():
        longest = _LARGEST_PIECE_BYTES // tensor.element_size()
        if tensor.is_dense() and math.prod(tensor.shape) > longest:
            flat = tensor.numpy().reshape(-1)
            pieces = {f"{key}@@.{i}": flat[at : at + longest] for i, at in enumerate(range(0, flat.size, longest))}
            del stored[key]
            stored.update(pieces)
            stored.setdefault(_PIECE_TABLE, {})[key] = {"OriginShape": tuple(tensor.shape), "slices": list(pieces)}


def write_checkpoint(obj: Any, file: BinaryIO, protocol: int) -> None:
    """Pickles `obj` as Paddle would."""
    pickler = _Pickler(file, protocol)
    if _is_state_dict(obj):
        tensors = {key: value for key, value in obj.items() if isinstance(value, sampan.Tensor)}
        obj = {key: _Elements(value) if key in tensors else value for key, value in obj.items()}
        obj[NAME_TABLE] = {key: tensor.name for key, tensor in tensors.items()}
        if protocol < 4:
            _cut_large_arrays(obj, tensors)
        pickler.fast = True  # the memo would keep a copy of every tensor until the end
    pickler.dump(obj)


def _replace(value: Any, convert: Callable[[Any], Any], done: dict[int, Any]) -> Any:
    """Converts what is in nested containers, in place where they allow it. What was shared stays shared."""
    if id(value) in done:
        return done[id(value)][1]
    result = convert(value)
    done[id(value)] = value, result  # holding the value keeps its id from being reused
    if result is not value:
        return result
    if isinstance(value, dict | types.SimpleNamespace):
        entries = value if isinstance(value, dict) else vars(value)
        for key, part in entries.items():
            entries[key] = _replace(part, convert, done)
    elif isinstance(value, list | collections.deque):
        parts = [_replace(part, convert, done) for part in value]
        value.clear()
        value.extend(parts)
    elif isinstance(value, tuple):
        result = getattr(type(value), "_make", tuple)([_replace(part, convert, done) for part in value])
        done[id(value)] = value, result
    return result


def restore(stored: Any, as_numpy: bool, keep_name_table: bool) -> Any:
    """Turns what was unpickled back into the object that was saved."""

    def revive(array: np.ndarray, name: str | None = None) -> Any:
        if as_numpy:
            return array
        tensor = sampan.to_tensor(array.astype(array.dtype.newbyteorder("="), copy=False))
        if name:
            tensor.name = name
        return tensor

    def from_pair(value: Any) -> Any:
        return revive(value[1], value[0]) if _is_pair(value) else value

    def from_array(value: Any) -> Any:
        return revive(value) if isinstance(value, np.ndarray) and value.dtype.name in _BARE_TENSOR_TYPES else value

    if isinstance(stored, dict):
        for key, entry in stored.pop(_PIECE_TABLE, {}).items():
            stored[key] = np.concatenate([stored.pop(piece) for piece in entry["slices"]]).reshape(entry["OriginShape"])
        if NAME_TABLE in stored:
            names = stored[NAME_TABLE] if keep_name_table else stored.pop(NAME_TABLE)
            for key, value in stored.items():
                if isinstance(value, np.ndarray):
                    stored[key] = revive(value, names.get(key))
            return stored
    # Beside pairs, a bare array was an array when it was saved.
    return _replace(stored, from_pair if any(map(_is_pair, _within(stored))) else from_array, {})
