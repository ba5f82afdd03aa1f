"""Evaluates expressions on real Paddle, where there is one."""

import json
import os
import subprocess

import pytest

PADDLE = os.environ.get("SAMPAN_PADDLE_PYTHON")
needs_paddle = pytest.mark.skipif(not PADDLE, reason="SAMPAN_PADDLE_PYTHON does not name a Python that has Paddle")

_PROGRAM = """
import json, sys, numpy as np, paddle
print(json.dumps([eval(expression) for expression in json.load(sys.stdin)]))
"""


def run_on_paddle(*arguments, stdin=None, python=PADDLE):
    """What the Python that has Paddle prints, given these arguments."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run([python, *arguments], input=stdin, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def on_paddle(expressions):
    """The value of each expression, which may use `paddle` and `np`, as JSON carries it."""
    return json.loads(run_on_paddle("-c", _PROGRAM, stdin=json.dumps(expressions)).splitlines()[-1])
