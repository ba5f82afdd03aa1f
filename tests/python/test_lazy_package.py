"""However a program starts to use the package, it finds it whole."""

import os
import subprocess
import sys
from pathlib import Path

import sampan

PACKAGE = Path(sampan.__file__).parent

# Each program runs in a fork of one process, which has loaded NumPy and nothing of sampan.
RUNNER = """
import os, sys, traceback, numpy as np
for program in sys.argv[1:]:
    if os.fork() == 0:
        try:
            exec(program)
        except BaseException:
            print(program, traceback.format_exc(), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0, program
"""


def check_as_first(programs, tmp_path_factory):
    environment = os.environ | {"PYTHONPATH": f"{PACKAGE.parent}:{PACKAGE}/_alias/path", "PYTHONDONTWRITEBYTECODE": ""}
    environment["PYTHONPYCACHEPREFIX"] = str(tmp_path_factory.getbasetemp() / "bytecode")
    done = subprocess.run([sys.executable, "-c", RUNNER, *programs], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_any_module_may_be_imported_first(tmp_path_factory):
    # Importing a module imports its package first, and the framework's leaves most of its modules out.
    paths = [*PACKAGE.glob("[a-z]*.py"), *PACKAGE.glob("[a-z]*/__init__.py"), *PACKAGE.glob("framework/[a-z]*.py")]
    names = [".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__") for path in paths]
    check = "import sampan.{}; assert 'sampan._namespace' not in sys.modules; sampan.ones([1]).numpy()"
    check_as_first([check.format(name) for name in names], tmp_path_factory)


def test_each_first_use_completes_the_package(tmp_path_factory):
    programs = [
        "from sampan import *; assert ones([2]).shape == [2] and nn.Layer",
        "import sampan; assert 'matmul' in vars(sampan) and type(sampan) is type(os)",
        "import sampan; assert 'optimizer' in dir(sampan)",
        "import sampan; sampan.add = 1; assert sampan.ones and sampan.add == 1 and not hasattr(sampan, 'absent')",
        "from sampan.utils.dlpack import from_dlpack; assert from_dlpack(np.ones(2)).sum().item() == 2",
        "from sampan.framework import load, ParamAttr; import sampan; assert load is sampan.load",
        "import paddle; paddle.nn; import paddle.nn.functional.softmax; assert callable(paddle.nn.functional.softmax)",
        "import sampan, concurrent.futures as f\n"
        "assert all(f.ThreadPoolExecutor(3).map(lambda n, s=sampan: getattr(s, n), ['nn', 'ones', 'inference']))",
    ]
    check_as_first(programs, tmp_path_factory)


def test_predicting_loads_nothing_else(tmp_path, tmp_path_factory):
    sampan.jit.save(lambda x: x * 2, tmp_path / "double", [sampan.static.InputSpec([None])])
    program = f"""
import paddle
predictor = paddle.inference.create_predictor(paddle.inference.Config({str(tmp_path)!r}))
predictor.get_input_handle("x").copy_from_cpu(np.ones(2, "float32"))
predictor.run()
output = predictor.get_output_handle("fetch_name_0")
assert output.copy_to_cpu().tolist() == [2, 2] and output.shape() == [2] and paddle.__version__
assert "sampan.framework" not in sys.modules
assert predictor.run([np.ones(2, "float32")])[0].sum().item() == 4
"""
    check_as_first([program], tmp_path_factory)
