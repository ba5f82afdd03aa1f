"""Times one model in several inference engines, taking turns, in float32, and prints sampan's lead.

    infer.py MODEL --onnx TWIN.onnx --shapes det sampan=PY paddle=PY openvino=PY onnxruntime=PY

MODEL is a .pdmodel or .json file with its .pdiparams beside it. "fixed" is the median of calls at one shape; "varied"
is the mean of calls that each meet a new shape, as in OCR; "cold" is importing, loading and the first call; "peak" is
the whole process's memory. A figure is the best of its rounds, and a lead is the best peer's figure over sampan's.
sampan gets no lead if its output differs from the last peer's.
"""

import argparse
import importlib
import json
import math
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from race import racer, run_measurement

THREADS = len(os.sched_getaffinity(0))
FIXED_CALLS = 15
# One fixed shape, then the varied ones.
SHAPES = {
    "det": [(1, 3, 640, 640)] + [(1, 3, 32 * h, 32 * w) for h in range(12, 27, 3) for w in range(13, 29, 3)],
    "rec": [(6, 3, 48, 320)] + [(1 + i % 6, 3, 48, 160 + 24 * i) for i in range(30)],
    "cls": [(1, 3, 224, 224)] + [(n, 3, 224, 224) for n in range(2, 9)],
}

Run = Callable[[Any], Any]  # from an array to an array
Figures = dict[str, float]


def paddle_engine(package: str, model: str, _onnx: str) -> Run:
    inference = importlib.import_module(f"{package}.inference")
    config = inference.Config(model, str(Path(model).with_suffix(".pdiparams")))
    config.disable_gpu()
    config.disable_glog_info()
    config.enable_mkldnn()
    config.set_mkldnn_cache_capacity(10)
    config.set_cpu_math_library_num_threads(THREADS)
    predictor = inference.create_predictor(config)
    source = predictor.get_input_handle(predictor.get_input_names()[0])

    def run(x: Any) -> Any:
        source.reshape(x.shape)
        source.copy_from_cpu(x)
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return run


def openvino_engine(model: str, onnx: str) -> Run:
    sys.modules["openvino_telemetry"] = None  # no usage reports
    import openvino

    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": THREADS}
    compiled = openvino.Core().compile_model(onnx or model, "CPU", options)
    return lambda x: compiled(x)[0]


def onnxruntime_engine(_model: str, onnx: str) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(onnx, options)
    return lambda x: session.run(None, {session.get_inputs()[0].name: x})[0]


ENGINES = {
    "sampan": partial(paddle_engine, "sampan"),
    "paddle": partial(paddle_engine, "paddle"),
    "openvino": openvino_engine,
    "onnxruntime": onnxruntime_engine,
}


def measure(engine: str, model: str, onnx: str, shapes: str) -> tuple[Figures, list[float]]:
    """The figures, and a few random projections of an output. Runs in the engine's own Python."""
    import numpy as np

    rng = np.random.default_rng(0)

    def timed(shape: tuple[int, ...]) -> float:
        x = rng.standard_normal(shape, dtype="float32")
        start = time.perf_counter()
        run(x)
        return (time.perf_counter() - start) * 1e3

    def stripes(shape: tuple[int, ...]) -> Any:
        """Enough like text to wake a detector."""
        rows = np.arange(shape[2])[:, None] % 48 < 20
        return np.where(rows & (rng.random(shape[2:]) < 0.4), -2, 2).astype("float32") * np.ones(shape, "float32")

    fixed, *varied = SHAPES[shapes]
    start = time.perf_counter()
    run = ENGINES[engine](model, onnx)
    timed(fixed)
    figures = {"cold_ms": (time.perf_counter() - start) * 1e3}
    figures["fixed_ms"] = statistics.median(timed(fixed) for _ in range(FIXED_CALLS))
    figures["varied_ms"] = statistics.mean(map(timed, varied))
    figures["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    y = run(stripes(varied[-1])).ravel()
    return figures, (y @ rng.standard_normal((y.size, 4)) / np.linalg.norm(y)).tolist()


def report(best: dict[str, Figures], outputs: dict[str, list[float]]) -> Figures:
    """Prints a line for each engine, and returns sampan's leads."""
    peers = [engine for engine in best if engine != "sampan"]
    right = {engine: not peers or math.dist(outputs[engine], outputs[peers[-1]]) < 1e-2 for engine in best}
    for engine, figures in best.items():
        columns = (f"{name} {value:7.1f} " for name, value in figures.items())
        print(f"{engine:12}", *columns, "" if right[engine] else "WRONG")
    ours = best["sampan"] if peers and right.get("sampan") else {}
    return {name: round(min(best[peer][name] for peer in peers) / value, 2) for name, value in ours.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("racers", nargs="+", type=racer, metavar="ENGINE=PYTHON")
    parser.add_argument("--onnx", default="", help="the same model for ONNX Runtime; OpenVINO prefers it too")
    parser.add_argument("--shapes", choices=SHAPES, required=True)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_intermixed_args()
    if unknown := dict(options.racers).keys() - ENGINES.keys():
        parser.error(f"unknown engines: {', '.join(sorted(unknown))}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every cold start would compile its Python sources

    best: dict[str, Figures] = {}
    outputs = {}
    for engine, python in options.racers * options.rounds:
        try:
            job = engine, options.model, options.onnx, options.shapes
            figures, outputs[engine] = run_measurement(python, __file__, *job)
        except RuntimeError as error:
            print(f"{engine:12} fails: {error}")
            continue
        best[engine] = {name: min(value, best.get(engine, figures)[name]) for name, value in figures.items()}
    print(json.dumps(report(best, outputs)))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print("\n" + json.dumps(measure(*sys.argv[2:])))
    else:
        main()
