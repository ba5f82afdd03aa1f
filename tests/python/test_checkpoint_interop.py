"""One program runs on sampan and on real Paddle, and each reads what the other wrote."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import sampan

PADDLE = os.environ.get("SAMPAN_PADDLE_PYTHON")
pytestmark = pytest.mark.skipif(not PADDLE, reason="SAMPAN_PADDLE_PYTHON does not name a Python that has Paddle")

PROGRAM = """
import os, sys
import numpy as np
import paddle

mine, theirs = sys.argv[1:]
numbers = np.arange(6.0).reshape(2, 3)
tensors = {
    dtype: paddle.to_tensor(numbers).astype(dtype)
    for dtype in "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128".split()
}
tensors |= {"0-d": paddle.to_tensor(2.5), "transposed": paddle.to_tensor(numbers).T}
net = paddle.nn.Sequential(paddle.nn.Linear(3, 4), paddle.nn.BatchNorm1D(4), paddle.nn.Tanh(), paddle.nn.Linear(4, 1))
schedule = paddle.optimizer.lr.StepDecay(0.1, 2)
optimizer = paddle.optimizer.Adam(schedule, epsilon=1e-3, parameters=net.parameters())
x = paddle.to_tensor(np.random.default_rng(0).standard_normal((8, 3), "float32"))

def train():
    losses = []
    for _ in range(3):
        loss = (net(x) - x[:, :1]).square().mean()
        loss.backward(), optimizer.step(), optimizer.clear_grad(), schedule.step()
        losses.append(float(loss))
    return losses

def order():
    np.random.seed(0)
    return [batch.tolist() for batch in paddle.io.DataLoader(np.arange(9), batch_size=2, shuffle=True)]

def same(got, want):
    assert got.dtype == want.dtype and list(got.shape) == list(want.shape), (got, want)
    np.testing.assert_array_equal(got.numpy(), want.numpy())

if os.path.exists(theirs):
    for name in "2", "4", "nested":
        got = paddle.load(f"{theirs}/{name}")
        got = got["tensors"] if name == "nested" else got
        assert list(got) == list(tensors)
        for key in tensors:
            same(got[key], tensors[key])
    same(paddle.load(f"{theirs}/record"), tensors["float32"])
    net.set_state_dict(paddle.load(f"{theirs}/net.pdparams"))
    optimizer.set_state_dict(paddle.load(f"{theirs}/net.pdopt"))
    expected = paddle.load(f"{theirs}/expected")
    np.testing.assert_allclose(train(), expected["losses"], rtol=1e-3)
    assert order() == expected["order"] and expected["dtype"] == paddle.bfloat16
    print("read")

train()
paddle.save(tensors, f"{mine}/2", protocol=2)
paddle.save(tensors, f"{mine}/4")
paddle.save({"tensors": tensors, "epoch": 3}, f"{mine}/nested")
paddle.save(tensors["float32"], f"{mine}/record", use_binary_format=True)
paddle.save(net.state_dict(), f"{mine}/net.pdparams")
paddle.save(optimizer.state_dict(), f"{mine}/net.pdopt")
paddle.save({"losses": train(), "order": order(), "dtype": paddle.bfloat16}, f"{mine}/expected")
"""


def test_training_resumes_across_frameworks(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(sampan.__file__).parents[1])}

    def run(python, mine, theirs):
        command = [*python, "-c", PROGRAM, tmp_path / mine, tmp_path / theirs]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    ours, real = [sys.executable, "-m", "sampan", "run"], [PADDLE]
    run(ours, "ours", "nothing")
    assert "read" in run(real, "real", "ours")
    assert "read" in run(ours, "again", "real")
