"""The safetensors format: a length, a JSON table of types, shapes and offsets, and then the elements."""

import json
import math
from typing import BinaryIO

import numpy as np

__all__ = ["read_safetensors", "write_safetensors"]

_LARGEST_TABLE = 100_000_000
# bfloat16 passes through NumPy as uint16.
_TYPES = {
    "BOOL": "bool",
    "U8": "uint8",
    "I8": "int8",
    "I16": "int16",
    "I32": "int32",
    "I64": "int64",
    "U32": "uint32",
    "U64": "uint64",
    "BF16": "uint16",
    "F16": "float16",
    "F32": "float32",
    "F64": "float64",
    "C64": "complex64",
}
_TAGS = {name: tag for tag, name in _TYPES.items()}


def write_safetensors(arrays: dict[str, np.ndarray], file: BinaryIO) -> None:
    """Writes the widest types first, which keeps every array aligned."""
    names = sorted(arrays, key=lambda name: -arrays[name].itemsize)
    table: dict[str, object] = dict.fromkeys(arrays)
    end = 0
    for name in names:
        array = arrays[name]
        if array.dtype.name not in _TAGS:
            raise TypeError(f"save: {name} is {array.dtype}, which safetensors cannot hold")
        start, end = end, end + array.nbytes
        table[name] = {"dtype": _TAGS[array.dtype.name], "shape": array.shape, "data_offsets": [start, end]}
    header = json.dumps(table).encode()
    header += b" " * (-len(header) % 8)
    file.write(len(header).to_bytes(8, "little") + header)
    for name in names:
        file.write(arrays[name].tobytes())


def read_safetensors(file: BinaryIO) -> dict[str, np.ndarray]:
    """Reads to the end of the file."""
    length = int.from_bytes(file.read(8), "little")
    if length > _LARGEST_TABLE:
        raise ValueError("it does not begin with a safetensors table")
    table = json.loads(file.read(length))
    table.pop("__metadata__", None)
    data = memoryview(file.read())
    arrays = {}
    for name, entry in table.items():
        if entry["dtype"] not in _TYPES:
            raise ValueError(f"{name} has the type {entry['dtype']}, which is not supported")
        dtype, (start, end) = np.dtype(_TYPES[entry["dtype"]]), entry["data_offsets"]
        if not 0 <= start <= end <= len(data) or end - start != math.prod(entry["shape"]) * dtype.itemsize:
            raise ValueError(f"the elements of {name} are not all there")
        arrays[name] = np.frombuffer(data[start:end], dtype).reshape(entry["shape"])
    return arrays
