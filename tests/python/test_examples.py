import os
import re
import subprocess
import sys
from pathlib import Path

import sampan

DIGITS = Path(__file__).parents[2] / "examples/digits.py"


def test_digits_trains_exports_and_predicts(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(sampan.__file__).parents[1])}
    command = [sys.executable, "-m", "sampan", "run", DIGITS, "--output", tmp_path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    trained, exported = map(float, re.findall(r"accuracy: ([\d.]+)%", done.stdout))
    assert exported == trained >= 97
