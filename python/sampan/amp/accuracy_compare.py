"""The tensor checker's log, and a workbook that sets two such logs side by side."""

from __future__ import annotations

import io
import math
import re
from collections import defaultdict, deque
from pathlib import Path
from typing import Any

from sampan.framework.atomic_file import replacing
from sampan.utils.lazy_import import try_import

_COUNTS, _VALUES = ("num_nan", "num_inf", "num_zero"), ("max", "min", "mean")
_NUMBERS = ("numel", *_COUNTS, *_VALUES)


def log_line(op: str, tensor: str, dtype: str, numel: int, counts: list[int], values: list[float]) -> str:
    fields = [f"{key}={count}" for key, count in zip(_COUNTS, counts)]
    fields += [f"{key}={value:e}" for key, value in zip(_VALUES, values)]
    kind = "[PRECISION] [ERROR]" if counts[0] + counts[1] else "[PRECISION]"
    return f"{kind} in [device=cpu, op={op}, tensor={tensor}, dtype={dtype}], numel={numel}, {', '.join(fields)}"


def _read_logs(folder: str) -> list[dict[str, Any]]:
    paths = sorted(Path(folder).glob("worker_*.log"))
    if not paths:
        raise FileNotFoundError(f"compare_accuracy: {folder} has no worker_*.log; give the checker's output_dir")
    entries = []
    for path in paths:
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if "[PRECISION]" not in line:
                continue
            fields = dict(re.findall(r"(\w+)=([^,\]]*)", line))
            try:
                entries.append({key: fields[key] for key in ("op", "tensor", "dtype")})
                entries[-1] |= {key: float(fields[key]) for key in _NUMBERS}
            except (KeyError, ValueError) as error:
                raise ValueError(f"compare_accuracy: line {number} of {path} is damaged at {error}") from None
    return entries


def _verdict(first: dict[str, Any], second: dict[str, Any]) -> str:
    if any(entry["num_nan"] + entry["num_inf"] for entry in (first, second)):
        return "not finite"
    size = max(abs(first["max"]), abs(first["min"]))
    return "differs" if any(abs(first[key] - second[key]) > 0.05 * size for key in _VALUES) else ""


def _compared(first: list[dict[str, Any]], second: list[dict[str, Any]], loss_scale: float) -> list[list[Any]]:
    """Pairs the nth result of each op in one run with its nth in the other. Casts differ between runs by design."""
    waiting: dict[tuple[str, str, float], deque[dict[str, Any]]] = defaultdict(deque)
    for entry in first:
        waiting[entry["op"], entry["tensor"], entry["numel"]].append(entry)
    shown = ("dtype", *_COUNTS, *_VALUES)
    rows: list[list[Any]] = [["op", "tensor", "numel", *(f"{key} {run}" for run in (1, 2) for key in shown), "verdict"]]
    for entry in second:
        key = entry["op"], entry["tensor"], entry["numel"]
        if entry["op"] == "cast" or not waiting[key]:
            continue
        other = waiting[key].popleft()
        unscaled = entry | {name: entry[name] / loss_scale for name in _VALUES}
        # The log does not say which results are gradients, and so carry the scale.
        verdict = _verdict(other, entry) and _verdict(other, unscaled)
        rows.append([*key, *(run[name] for run in (other, entry) for name in shown), verdict])
    return rows


def compare_accuracy(
    dump_path: str, another_dump_path: str, output_filename: str, loss_scale: float = 1, dump_all_tensors: bool = False
) -> None:
    """Write an Excel workbook that compares the logs of a float32 run and of one whose loss was times `loss_scale`."""
    if dump_all_tensors:
        raise NotImplementedError("compare_accuracy: dump_all_tensors=True is not supported")
    rows = _compared(_read_logs(dump_path), _read_logs(another_dump_path), loss_scale)
    contents = io.BytesIO()
    with try_import("xlsxwriter").Workbook(contents, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        for i, row in enumerate(rows):
            for j, cell in enumerate(row):
                if isinstance(cell, float) and math.isfinite(cell):
                    sheet.write_number(i, j, cell)
                else:
                    sheet.write_string(i, j, str(cell))
    with replacing(output_filename) as file:
        file.write(contents.getvalue())
