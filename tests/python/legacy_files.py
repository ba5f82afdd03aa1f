"""Writes the model files of Paddle 1.x and 2.x. Run on real Paddle, it gives the outputs of those in a folder."""

import json
import struct
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

DTYPES = {"bool": 0, "int32": 2, "int64": 3, "float32": 5, "float64": 6, "uint8": 20, "int8": 21, "complex64": 23}
TENSOR, FEED, FETCH, SCOPES, ARRAY = 7, 9, 10, 11, 13


class Block(int):
    """An attribute that names a block."""


class Variable(NamedTuple):
    shape: tuple = ()
    dtype: str = "float32"
    kind: int = TENSOR
    persistable: bool = False
    lod_level: int = 0


class Ragged(np.ndarray):
    """An array with levels of offsets."""


def ragged(x, lod):
    x = np.asarray(x).view(Ragged)
    x.lod = lod
    return x


def lod_of(x):
    return getattr(x, "lod", [])


def save_arrays(path, arrays):
    np.savez(path, json.dumps({name: lod_of(x) for name, x in arrays.items()}), **arrays)


def load_arrays(path):
    stored = np.load(path)
    return {name: ragged(stored[name], lod) for name, lod in json.loads(stored["arr_0"].item()).items()}


HOLDERS = {"feed": Variable(kind=FEED, persistable=True), "fetch": Variable(kind=FETCH, persistable=True)}


def varint(value):
    value &= 2**64 - 1
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value):
    """A list is a repeated field."""
    if isinstance(value, list):
        return b"".join(field(number, item) for item in value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def attribute(name, value):
    """Python's integers have 32 bits here, and NumPy's have 64."""
    if isinstance(value, (np.int64, np.ndarray)):
        kind, number = (11, 15) if value.ndim else (9, 13)
        value = value.tolist()
    elif isinstance(value, list):
        kind, number = {int: (3, 6), float: (4, 7), str: (5, 8), bool: (7, 11)}[type(value[0]) if value else int]
    else:
        kind, number = {int: (0, 3), float: (1, 4), str: (2, 5), bool: (6, 10), Block: (8, 12)}[type(value)]
    return field(1, name) + field(2, kind) + field(number, value)


def op(kind, inputs, outputs, **attributes):
    """Each slot has the name of a variable, or a list of them."""
    slots = [[field(1, slot) + field(2, names) for slot, names in side.items()] for side in (inputs, outputs)]
    return (
        field(1, slots[0])
        + field(2, slots[1])
        + field(3, kind)
        + field(4, [*map(attribute, attributes, attributes.values())])
    )


def tensor_desc(x):
    return field(1, DTYPES[str(x.dtype)]) + field(2, list(x.shape))


def variable_desc(name, variable):
    described = field(1, tensor_desc(variable)) + field(2, variable.lod_level)
    details = {TENSOR: field(3, described), ARRAY: field(4, described)}.get(variable.kind, b"")
    return field(1, name) + field(2, field(1, variable.kind) + details) + field(3, variable.persistable)


def block(index, parent, variables, ops):
    declared = [*map(variable_desc, variables, variables.values())]
    return field(1, field(1, index) + field(2, parent) + field(3, declared) + field(4, ops))


def program(variables, ops, inputs, outputs, parameters=None):
    """The first block; others may be appended. `parameters` are arrays by name."""
    variables = {**HOLDERS, **variables}
    variables |= {name: Variable(x.shape, x.dtype, persistable=True) for name, x in (parameters or {}).items()}
    feeds = [op("feed", {"X": "feed"}, {"Out": name}, col=i) for i, name in enumerate(inputs)]
    fetches = [op("fetch", {"X": name}, {"Out": "fetch"}, col=i) for i, name in enumerate(outputs)]
    return block(0, -1, variables, feeds[::-1] + ops + fetches[::-1])


def record(x):
    return bytes(16) + struct.pack("<i", len(tensor_desc(x))) + tensor_desc(x) + x.tobytes()


def weights(parameters):
    return b"".join(record(parameters[name]) for name in sorted(parameters))


def run_on_paddle(folder):
    """Beside each NAME.pdmodel, reads NAME.in.npz, and writes NAME.out.npz or else NAME.error."""
    import paddle

    base = paddle.base if hasattr(paddle, "base") else __import__("paddle.fluid").fluid

    def as_tensor(x):
        tensor = base.core.DenseTensor() if hasattr(base.core, "DenseTensor") else base.core.LoDTensor()
        tensor.set(np.asarray(x), base.CPUPlace())
        tensor.set_lod(x.lod)
        return tensor

    if hasattr(paddle, "enable_static"):
        paddle.enable_static()
    for path in sorted(Path(folder).glob("*.pdmodel")):
        try:
            loaded = base.Program.parse_from_string(path.read_bytes())
            first = loaded.global_block()
            fetched = [first.var(each.input("X")[0]) for each in first.ops[::-1] if each.type == "fetch"]
            feed = {name: as_tensor(x) for name, x in load_arrays(path.with_suffix(".in.npz")).items()}
            with base.scope_guard(base.core.Scope()):
                outputs = base.Executor(base.CPUPlace()).run(loaded, feed, fetched, return_numpy=False)
            save_arrays(path.with_suffix(".out.npz"), {str(i): ragged(y, y.lod()) for i, y in enumerate(outputs)})
        except Exception as error:
            path.with_suffix(".error").write_text(str(error))


if __name__ == "__main__":
    run_on_paddle(sys.argv[1])
