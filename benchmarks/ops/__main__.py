"""Times single ops at the sizes that models use, each framework in its own process, and prints sampan's lead.

    python benchmarks/ops sampan=.venv/bin/python paddle=PEER/bin/python torch=PEER2/bin/python [--only 'sort|topk']

A figure is the best median of its rounds, in ms a call. The lead is the faster peer's time over sampan's. It is 0 if
the magnitudes of sampan's first result agree with no peer's.
"""

import argparse
import importlib
import json
import math
import pkgutil
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import cases
import numpy as np
from case import Case

sys.path.append(str(Path(__file__).resolve().parents[1]))
from race import racer, run_measurement

Timings = dict[str, dict[str, Any]]  # by case: "ms" and "digest", or "error"


def all_cases() -> dict[str, Case]:
    modules = [importlib.import_module(f"cases.{family.name}") for family in pkgutil.iter_modules(cases.__path__)]
    return {case.name: case for module in modules for case in module.CASES}


def first(results: Any) -> Any:
    return first(results[0]) if isinstance(results, (list, tuple)) else results


def step_of(fw: ModuleType, case: Case) -> Callable[[], Any]:
    is_torch = fw.__name__ == "torch"
    rng = np.random.default_rng(1)
    arrays = [draw(rng) for draw in case.inputs]
    wanted = [case.backward and array.dtype.kind in "fc" for array in arrays]
    tensors = [
        fw.tensor(array, requires_grad=grad) if is_torch else fw.to_tensor(array, stop_gradient=not grad)
        for array, grad in zip(arrays, wanted)
    ]
    call = case.torch if is_torch and case.torch else case.call
    forward = call(fw, *tensors) if case.prepares else lambda: call(fw, *tensors)
    if not case.backward:
        return forward
    leaves = [x for x, grad in zip(tensors, wanted) if grad]
    seed = fw.ones_like(first(forward()))
    grad = fw.autograd.grad if is_torch else fw.grad
    return lambda: grad([first(forward())], leaves, [seed])


def digest(result: Any) -> float:
    """A sum of magnitudes that depends on their order."""
    values = np.abs(result.detach().numpy()).ravel()
    return sum((first + 1) * float(values[first::7].sum(dtype="float64")) for first in range(7))


def measure(framework: str, seconds: str, *names: str) -> Timings:
    fw = importlib.import_module(framework)
    known = all_cases()
    timings: Timings = {}
    for name in names:
        try:
            step = step_of(fw, known[name])
            found = digest(first(step()))
        except Exception as error:
            timings[name] = {"error": f"{type(error).__name__}: {error}".splitlines()[0][:80]}
            continue
        times: list[float] = []
        stop = time.perf_counter() + float(seconds)
        while len(times) < 3 or time.perf_counter() < stop:
            start = time.perf_counter()
            step()
            times.append(time.perf_counter() - start)
        timings[name] = {"ms": statistics.median(times) * 1e3, "digest": found}
    return timings


def report(case: Case, timings: dict[str, dict[str, Any]]) -> float | None:
    """Prints a case's line, and returns sampan's lead if it had a rival."""
    line = f"{case.name:36}" + "".join(f"{each.get('ms', math.nan):10.3f}" for each in timings.values())
    peers = [each for name, each in timings.items() if name != "sampan" and "ms" in each]
    ours = timings.get("sampan", {})
    lead = None
    if peers and ours:
        digests = [peer["digest"] for peer in peers]
        right = "ms" in ours and (
            not case.compares or any(math.isclose(ours["digest"], other, rel_tol=1e-3) for other in digests)
        )
        lead = min(peer["ms"] for peer in peers) / ours["ms"] if right else 0
        line += f"{lead:8.2f}x" + ("" if right else f"  WRONG: {ours.get('digest')}, not one of {digests}")
    print(line + "".join(f"  {name} fails: {each['error']}" for name, each in timings.items() if "error" in each))
    return lead


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("racers", nargs="+", type=racer, metavar="FRAMEWORK=PYTHON")
    parser.add_argument("--only", default="", help="a regular expression to find in the names of cases")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", default="0.2", help="how long a round times each case; default: %(default)s")
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the peers' timings between runs")
    options = parser.parse_args()
    chosen = {name: case for name, case in all_cases().items() if re.search(options.only, name)}
    if not chosen:
        parser.error(f"no case matches {options.only}")

    racers = dict(options.racers)
    kept = json.loads(options.cache.read_text()) if options.cache and options.cache.exists() else {}
    best: dict[str, Timings] = {name: kept.setdefault(name, {}) if name != "sampan" else {} for name in racers}
    missing = {name: [case for case in chosen if "ms" not in best[name].get(case, {})] for name in racers}
    for _ in range(options.rounds):
        for name in filter(missing.get, racers):
            for case, timing in run_measurement(racers[name], __file__, name, options.seconds, *missing[name]).items():
                if timing.get("ms", math.inf) <= best[name].get(case, {}).get("ms", math.inf):
                    best[name][case] = timing
            if options.cache:
                options.cache.write_text(json.dumps(kept))

    print(f"{'ms':36}" + "".join(f"{name:>10}" for name in racers) + "     lead")
    reported = [report(case, {name: best[name][case.name] for name in racers}) for case in chosen.values()]
    if leads := [lead for lead in reported if lead is not None]:
        print(json.dumps({"geomean": round(math.prod(leads) ** (1 / len(leads)), 2), "worst": round(min(leads), 2)}))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        main()
