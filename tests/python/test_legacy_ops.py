"""Runs a program of one op for each legacy case, here and, where there is one, on real Paddle."""

import legacy_files
import numpy as np
import pytest
import sequence_cases  # noqa: F401 (adds to CASES)
from detection_cases import MORE_OFFSETS
from legacy_cases import CASES, SPARE
from legacy_files import Variable, load_arrays, lod_of, ragged, save_arrays
from oracle import needs_paddle, run_on_paddle

import sampan as paddle

IDS = [f"{case.op}-{i}" for i, case in enumerate(CASES)]
# Paddle 3 samples these as their second version does, which is not what 1.x and 2.x did.
CHANGED = {"nearest_interp", "bilinear_interp"}


def named(slots, prefix):
    """The names in each slot, and the arrays by name. A string stands for the input in that slot."""
    names, arrays = {}, {}
    for slot, value in slots.items():
        parts = value if isinstance(value, list) else [value]
        names[slot] = [f"in_{x}_0" if isinstance(x, str) else f"{prefix}_{slot}_{i}" for i, x in enumerate(parts)]
        arrays |= {name: x for name, x in zip(names[slot], parts, strict=True) if not isinstance(x, str)}
    return names, arrays


def write(case, path):
    """Returns the inputs and the expected outputs."""
    (input_names, inputs), (output_names, outputs) = named(case.inputs, "in"), named(case.outputs, "out")
    variables = {name: Variable(x.shape, x.dtype, lod_level=len(lod_of(x))) for name, x in (inputs | outputs).items()}
    wanted = {name: x for name, x in outputs.items() if x is not SPARE}
    op = legacy_files.op(case.op, input_names, output_names, **case.attributes)
    path.write_bytes(legacy_files.program(variables, [op], inputs, wanted))
    return {name: ragged(np.ascontiguousarray(x), lod_of(x)) for name, x in inputs.items()}, list(wanted.values())


def compare(got, want):
    for a, b in zip(got, want, strict=True):
        assert (a.shape, a.dtype, lod_of(a)) == (b.shape, b.dtype, lod_of(b))
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5) if a.dtype.kind in "fc" else np.testing.assert_equal(
            a, b
        )


@pytest.mark.parametrize("case", CASES, ids=IDS)
def test_a_legacy_op_gives_the_reference(case, tmp_path):
    inputs, want = write(case, tmp_path / "op.pdmodel")
    predictor = paddle.inference.create_predictor(paddle.inference.Config(tmp_path / "op.pdmodel", tmp_path / "none"))
    for name, x in inputs.items():
        predictor.get_input_handle(name).copy_from_cpu(x)
        predictor.get_input_handle(name).set_lod(x.lod)
    predictor.run()
    compare(
        [ragged(y.copy_to_cpu(), y.lod()) for y in map(predictor.get_output_handle, predictor.get_output_names())], want
    )


@needs_paddle
def test_paddle_gives_the_references(tmp_path, monkeypatch):
    wanted = {}
    for name, case in zip(IDS, CASES, strict=True):
        inputs, wanted[name] = write(case, tmp_path / f"{name}.pdmodel")
        save_arrays(tmp_path / f"{name}.in.npz", inputs)
    monkeypatch.setenv("FLAGS_enable_pir_api", "0")
    run_on_paddle(legacy_files.__file__, tmp_path)
    faults = {}
    for (name, want), case in zip(wanted.items(), CASES, strict=True):
        if (error := tmp_path / f"{name}.error").exists():
            if "is not registered" not in error.read_text():
                faults[name] = error.read_text()
        elif not (case.op in CHANGED and "scale" in case.attributes):
            try:
                got = list(load_arrays(tmp_path / f"{name}.out.npz").values())
                if case.op in MORE_OFFSETS:
                    got = [ragged(a, lod_of(a) or lod_of(b)) for a, b in zip(got, want)]
                compare(got, want)
            except AssertionError as fault:
                faults[name] = str(fault)
    assert faults == {}
