"""Reads a pickle without running anything that it names, beyond an allow-list of plain data.

NumPy trusts the state that a pickle gives an array or a dtype, and a damaged one can crash it, so that state is checked
here first. Only Python's own unpickler lets us do that; it also keeps its memo in a dict, which no index can inflate.
"""

import collections
import datetime
import math
import pathlib
import pickle
import types
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO, ClassVar

import numpy as np

import sampan
from sampan.framework.dtypes import DataType

__all__ = ["NotAllowed", "read_pickle"]


class NotAllowed(pickle.UnpicklingError):
    """The pickle names a class or function that is not on the list."""


def _expect(holds: bool, what: str) -> None:
    if not holds:
        raise pickle.UnpicklingError(f"bad {what}")


def _array_class(*arguments: Any) -> None:
    raise NotAllowed("a direct call of numpy.ndarray")


def _blank_array(kind: Any, shape: Any, code: Any) -> np.ndarray:
    return np.empty(0, np.int8)


def _dtype(code: str, align: bool = False, copy: bool = True) -> np.dtype:
    _expect(isinstance(code, str), "dtype")
    if code[:1] not in "biufcSUO" or not code[1:].isdigit():
        raise NotAllowed(f"an array of type {code!r}")
    return np.dtype("O" if code[0] == "O" else code, copy=True)


def _array_from_buffer(data: bytes, dtype: np.dtype, shape: tuple[int, ...], order: Any) -> np.ndarray:
    _expect(isinstance(data, bytes | bytearray), "array")
    return np.frombuffer(data, dtype).reshape(shape, order=order)


def _scalar(dtype: np.dtype, data: bytes | str) -> Any:
    (value,) = _array_from_buffer(data.encode("latin1") if isinstance(data, str) else data, dtype, (1,), "C")
    return value


def _encode(text: str, encoding: str) -> bytes:
    _expect(encoding == "latin1", "encoding")
    return str.encode(text, encoding)


def _dense_tensor(source: str, names: dict[str, np.ndarray]) -> np.ndarray:
    """Paddle stores a low-level tensor as `eval("data", {"data": array})`."""
    if source != "data":
        raise NotAllowed("a call of builtins.eval")
    return names["data"]


def _sparse_tensor(maker: str, *parts: Any) -> Any:
    _expect(all(isinstance(part, np.ndarray) for part in parts[:-1]) and isinstance(parts[-1], list), "sparse tensor")
    return getattr(sampan.sparse, maker)(*parts)


class _BlankDataType:
    """Stands for a Paddle dtype until its number has been read."""


def _by_name(items: Iterable[Any]) -> dict[tuple[str, str], Any]:
    return {(item.__module__, item.__qualname__): item for item in items}


_ALLOWED: dict[tuple[str, str], Any] = {
    **_by_name([tuple, list, dict, set, frozenset, int, float, complex, slice, types.SimpleNamespace]),
    **_by_name([collections.OrderedDict, collections.defaultdict, collections.deque]),
    **_by_name([datetime.date, datetime.datetime, datetime.timedelta, datetime.timezone]),
    **_by_name([pathlib.PosixPath, pathlib.PurePosixPath]),
    ("builtins", "bytes"): lambda: b"",
    ("builtins", "eval"): _dense_tensor,
    ("_codecs", "encode"): _encode,
    ("paddle", "dtype"): _BlankDataType,
    ("paddle.sparse", "sparse_coo_tensor"): lambda *parts: _sparse_tensor("sparse_coo_tensor", *parts),
    ("paddle.sparse", "sparse_csr_tensor"): lambda *parts: _sparse_tensor("sparse_csr_tensor", *parts),
    ("numpy", "dtype"): _dtype,
    ("numpy", "ndarray"): _array_class,
    ("numpy.core.multiarray", "_reconstruct"): _blank_array,
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("numpy.core.numeric", "_frombuffer"): _array_from_buffer,
}


def _restore_dtype(dtype: np.dtype, state: tuple) -> None:
    _expect(state[1] in ("<", ">", "|"), "byte order")
    if state[1] == ">":
        dtype.__setstate__(dtype.newbyteorder(">").__reduce__()[2])  # type: ignore[attr-defined]


def _restore_array(array: np.ndarray, state: tuple) -> None:
    _, shape, dtype, fortran, data = state
    _expect(array.size == 0 and isinstance(dtype, np.dtype) and all(size >= 0 for size in shape), "array")
    _expect(len(data) == math.prod(shape) * (1 if dtype.hasobject else dtype.itemsize), "array length")
    array.__setstate__((1, shape, dtype, fortran, data))


class _Unpickler(pickle._Unpickler):
    stack: list[Any]
    memo: dict[int, Any]
    read: Callable[[int], bytes]

    def __init__(self, file: BinaryIO, allow: Iterable[Any]) -> None:
        super().__init__(file, encoding="latin1")
        self._allowed = _ALLOWED | _by_name(allow)

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("__builtin__", "builtins").replace("numpy._core", "numpy.core")
        if (module, name) not in self._allowed:
            raise NotAllowed(f"{module[:80]}.{name[:80]}")
        return self._allowed[module, name]

    def _build(self) -> None:
        target = self.stack[-2]
        if isinstance(target, np.ndarray):
            _restore_array(target, self.stack.pop())
        elif isinstance(target, np.dtype):
            _restore_dtype(target, self.stack.pop())
        elif isinstance(target, _BlankDataType):
            self.stack[-2:] = [DataType(self.stack[-1])]
            if self.memo.get(newest := len(self.memo) - 1) is target:
                self.memo[newest] = self.stack[-1]
        else:
            _expect(
                not isinstance(target, type | types.FunctionType | np.generic | DataType | sampan._C.Tensor), "object"
            )
            super().load_build()  # type: ignore[misc]

    def _bytearray(self) -> None:  # the standard one fills its whole length before it reads
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    dispatch: ClassVar[dict[int, Any]] = {
        **pickle._Unpickler.dispatch,
        pickle.BUILD[0]: _build,
        pickle.BYTEARRAY8[0]: _bytearray,
    }


def read_pickle(file: BinaryIO, allow: Iterable[Any] = ()) -> Any:
    """The next object in `file`. `allow` adds trusted classes and functions to the list."""
    return _Unpickler(file, allow).load()
