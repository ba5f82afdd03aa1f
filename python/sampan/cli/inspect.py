"""`sampan inspect`: what a model takes, gives and is made of."""

import math
import os
from collections.abc import Iterable

from sampan import _C


def show(facts: dict[str, object]) -> None:
    """Prints a line for each fact, and for each further item of a list."""
    width = max(map(len, facts)) + 2
    for name, value in facts.items():
        for i, line in enumerate((value or ["none"]) if isinstance(value, list) else [value]):
            # A name from a damaged file need not be text, nor safe for a terminal.
            text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(line))
            print(f"{'' if i else name + ':':{width}}{text}")


def described(tensors: Iterable[tuple[str, list[int], str]]) -> list[str]:
    return [f"{name}  {dtype} {shape}" if dtype else name for name, shape, dtype in tensors]


def _size(count: int) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"


def _weights(path: str) -> str:
    if os.path.isdir(path):
        return f"{path} (a file for each parameter)"
    return f"{path} ({_size(os.path.getsize(path)) if os.path.exists(path) else 'missing'})"


def inspect(model: str) -> None:
    """Reads only the program, so the weights may be missing and the operations unsupported."""
    program, weights = _C.find_model(model, None)
    summary = _C.summarize_program(program)
    parameters, operations = summary["parameters"], summary["operations"]
    values = sum(math.prod(shape) for shape, _ in parameters)
    size = sum(math.prod(shape) * item_size for shape, item_size in parameters)
    by_count = sorted(operations, key=operations.get, reverse=True)
    show(
        {
            "program": f"{program} ({_size(os.path.getsize(program))})",
            "format": "legacy protobuf (Paddle 1.x and 2.x)" if summary["is_legacy"] else "PIR JSON (Paddle 3)",
            "weights": _weights(weights) if parameters else "none",
            "parameters": f"{values:,} values in {len(parameters)} tensors ({_size(size)})",
            "inputs": described(summary["inputs"]),
            "outputs": described(summary["outputs"]),
            "operations": [
                f"{sum(operations.values())} of {len(operations)} kinds",
                *(f"{operations[name]:5}  {name}" for name in by_count),
            ],
            "unsupported": ", ".join(summary["unsupported"]) or "none",
        }
    )
