"""libsampan_inference links no training code."""

import re
import subprocess
from pathlib import Path

import pytest

import sampan

FOLDER = Path(sampan.__file__).with_name("lib")
LEAN = sorted(FOLDER.glob("libsampan_inference*.so"))
pytestmark = pytest.mark.skipif(not LEAN, reason="the inference library was not built")

# A transposed convolution is an input gradient, and these few only hold or read a flag.
HARMLESS = re.compile(r"input_grad|grad_enabled|GradMode|requires_grad|stop_gradient|StopGradient")
TRAINING = {
    "engine": r"GradNode|GradHook|sampan::backward",
    "derivatives": r"sampan::Backward|FusionDerivative",
    "gradient kernels": r"_grad(?!ient)|[a-z]Grad\b",
    "optimizers": r"kAdam|kSgd|kMomentum",
    "exporter": r"export_model|_exports|ProgramBuilder|to_pir_json",
}


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def symbols():
    full = [path.with_name(path.name.replace("_inference", "")) for path in LEAN]
    return [HARMLESS.sub("", output_of("nm", "--demangle", *libraries)) for libraries in (full, LEAN)]


@pytest.mark.parametrize("part", TRAINING)
def test_only_the_full_library_has(part, symbols):
    kept = rf"^\w+ [^a] .*({TRAINING[part]})"  # mold leaves some dropped names behind, as type a
    full, lean = ([line for line in listing.splitlines() if re.search(kept, line)] for listing in symbols)
    assert full and not lean


def test_it_needs_only_the_system():
    needed = set(re.findall(r"\(NEEDED\).*\[(.+?)\.so", output_of("readelf", "--dynamic", *LEAN)))
    system = {"libc", "libm", "libdl", "libpthread", "libstdc++", "libgcc_s"}
    assert {name for name in needed - system if not name.startswith("ld-")} <= {"libsampan_inference"}
