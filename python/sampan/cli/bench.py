"""`sampan bench`: how long a model takes, and where the time goes."""

import argparse
import re
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan import _C
from sampan.cli.inspect import described, show
from sampan.inference.handle import to_array

_IMAGE = [1, 3, 224, 224]
_LENGTH = 64


def _given_shapes(options: list[str], names: list[str]) -> dict[str, list[int]]:
    shapes = {}
    for position, option in enumerate(options):
        name, _, sizes = option.rpartition("=")
        if not re.fullmatch(r"[(\[]? *(\d+( *[,x ] *\d+)*)?,? *[)\]]?", sizes):
            raise ValueError(f"--shape {option}: it must be sizes such as 1,3,640,640, with NAME= before them or not")
        if name not in names if name else position >= len(names):
            raise ValueError(f"--shape {option}: the model's inputs are {', '.join(names) or 'none'}")
        shapes[name or names[position]] = [int(size) for size in re.findall(r"\d+", sizes)]
    return shapes


def _default_shape(declared: list[int], is_ragged: bool) -> list[int]:
    sizes = _IMAGE if len(declared) == len(_IMAGE) else [_LENGTH if is_ragged else 1] + [_LENGTH] * len(declared)
    return [default if size < 0 else size for size, default in zip(declared, sizes)]


def _sample(name: str, shape: list[int], dtype: str, image_size: list[int]) -> Any:
    """Noise, except where an input is likely an index, a length or a detector's note on its image."""
    if name == "im_shape" and shape[-1:] == [2]:
        values = np.broadcast_to(image_size, shape)
    elif "float" in dtype and name != "scale_factor":
        values = np.random.default_rng(0).standard_normal(shape, "float32")
    else:
        values = np.ones(shape, "int8")
    if "bfloat" in dtype or "float8" in dtype:
        return to_array(_C.cast(to_array(values).tensor(), dtype))
    return to_array(np.asarray(values, dtype))


def _milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - start)


def _repeat(work: Callable[[], object], runs: int | None, seconds: float) -> list[float]:
    if runs:
        return [_milliseconds(work) for _ in range(runs)]
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        times.append(_milliseconds(work))
    return times


def bench(options: argparse.Namespace) -> None:
    """Times whole runs first, and then further ones step by step."""
    if options.threads:
        _C.set_thread_count(options.threads)
    program, weights = _C.find_model(options.model, None)
    start = time.perf_counter()
    engine = _C.Predictor(program, weights, 0)
    load_time = 1e3 * (time.perf_counter() - start)

    given = _given_shapes(options.shape, [name for name, _, _ in engine.inputs])
    inputs = [
        (name, given[name] if name in given else _default_shape(declared, levels > 0), dtype)
        for (name, declared, dtype), levels in zip(engine.inputs, engine.input_levels)
    ]
    image_size = next((shape for _, shape, _ in inputs if len(shape) == len(_IMAGE)), _IMAGE)[2:]
    arrays = [_sample(*description, image_size) for description in inputs]
    # A ragged input is one sequence.
    lods = [
        [[0, 1]] * (levels - 1) + [[0, *shape[:1]]] if levels else []
        for (_, shape, _), levels in zip(inputs, engine.input_levels)
    ]

    try:
        first_time = _milliseconds(lambda: engine.run(arrays, lods, None))
    except (ValueError, IndexError) as error:
        raise ValueError(f"{error}\nThe inputs were {'; '.join(described(inputs))}. --shape sets others.") from None
    times = _repeat(lambda: engine.run(arrays, lods, None), options.runs, 2)
    table = _C.TimeTable(keeps_shapes=True)
    _repeat(lambda: engine.run(arrays, lods, table), options.runs, 0.5)
    peak = _C.cpu_peak_flops()

    least, median, p90, p99 = np.percentile(times, [0, 50, 90, 99])
    show(
        {
            "program": program,
            "inputs": described(inputs),
            "threads": _C.thread_count(),
            "peak": f"{peak / 1e9:.0f} GFLOP/s in float32, with {_C.cpu_isa()}",
            "load": f"{load_time:.1f} ms",
            "first run": f"{first_time:.2f} ms",
            "latency": f"median {median:.3f} ms, p90 {p90:.3f}, p99 {p99:.3f}, least {least:.3f}, of {len(times)} runs",
        }
    )
    print(f"\n{table.by_kind(peak)}\n{table.by_shape(peak, options.top)}", end="")
