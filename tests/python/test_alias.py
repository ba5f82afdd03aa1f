import os
import subprocess
import venv
from pathlib import Path

import numpy as np
import pytest

import sampan

SOURCE = str(Path(sampan.__file__).parents[1])
WHO = "import importlib.metadata as m, paddle; print(paddle.__name__, m.version('paddlepaddle'))"


@pytest.fixture
def python(tmp_path):
    """Runs the Python of a new environment that has sampan and an impostor of Paddle 2.6."""
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "outer.pth").write_text(f"{SOURCE}\n{Path(np.__file__).parents[1]}\n")
    (packages / "paddle.py").touch()
    (packages / "paddlepaddle-2.6.dist-info").mkdir()
    (packages / "paddlepaddle-2.6.dist-info/METADATA").write_text("Name: paddlepaddle\nVersion: 2.6\n")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*arguments, status=0, **variables):
        command = [tmp_path / "env/bin/python", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment | variables, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return (done.stdout + done.stderr).strip()

    return run


SCRIPT = f"""
import importlib.util, subprocess, sys
assert importlib.util.find_spec("paddle") and "sampan" not in sys.modules
import paddle.nn.functional.softmax
import paddle.io.dataloader.worker_pool as unloaded
from paddle.nn import Layer
import sampan.io.dataloader.worker_pool
assert paddle is sampan and Layer is sampan.nn.Layer and unloaded is sampan.io.dataloader.worker_pool
assert unloaded.__spec__.name == "sampan.io.dataloader.worker_pool"
assert callable(paddle.nn.functional.softmax)
assert importlib.util.find_spec("paddle.absent") is None
print(__name__, *sys.argv[1:], flush=True)
subprocess.run([sys.executable, "-c", {WHO!r}])
sys.exit(7)
"""


@pytest.mark.parametrize("program", [["script.py"], ["-m", "script"]])
def test_run_gives_the_same_modules_to_a_program_and_its_children(python, tmp_path, program):
    (tmp_path / "script.py").write_text(SCRIPT)
    assert python("-m", "sampan", "run", *program, "--help", "-I", status=7) == "__main__ --help -I\nsampan 3.3.1"


def test_a_paddle_module_runs_as_a_program(python):
    assert "instruction set:" in python("-m", "sampan", "run", "-m", "paddle.__main__", "info")


def test_alias_switches_a_whole_environment(python):
    assert python("-m", "sampan", "alias", "on").startswith("on:")
    assert python("-m", "sampan", "alias", "status").startswith("on:")
    assert python("-I", "-c", WHO) == "sampan 3.3.1"
    assert python("-m", "sampan", "alias", "off").startswith("off:")
    assert python("-c", WHO) == "paddle 2.6"


def test_info_shows_what_the_variables_chose(python):
    shown = python("-m", "sampan", "info", SAMPAN_CPU_ISA="baseline", OMP_NUM_THREADS="3")
    facts = {name: value.strip() for name, value in (line.split(":", 1) for line in shown.splitlines())}
    assert (facts["instruction set"], facts["threads"], facts["devices"]) == ("baseline", "3", "cpu")
    assert "SAMPAN_CPU_ISA" in python("-m", "sampan", "info", status=1, SAMPAN_CPU_ISA="mmx")


def test_mistaken_commands_are_explained(python):
    assert "usage: sampan run" in python("-m", "sampan", "run", status=2)
    assert "ignore PYTHONPATH" in python("-m", "sampan", "run", "-I", "script.py", status=1)


def test_import_is_silent_and_starts_nothing(python):
    probe = """
import os, signal
handlers = lambda: [signal.getsignal(number) for number in signal.Signals]
before = handlers()
import sampan
assert handlers() == before and len(os.listdir("/proc/self/task")) == 1
"""
    assert python("-c", probe, OPENBLAS_NUM_THREADS="1") == ""
