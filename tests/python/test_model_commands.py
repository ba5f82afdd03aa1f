import json
import re
import sys

import pytest

import sampan as paddle
from sampan import _C, cli
from sampan.static import InputSpec


@pytest.fixture
def model(tmp_path):
    layers = paddle.nn.Sequential(paddle.nn.Conv2D(3, 8, 3, stride=2), paddle.nn.ReLU())
    paddle.jit.save(layers, tmp_path / "net", [InputSpec([None, 3, None, None], "float32", "image")])
    return tmp_path / "net.json"


@pytest.fixture
def sampan(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sampan", *map(str, arguments)])
        cli.main()
        return re.sub(" +", " ", capsys.readouterr().out)

    threads = _C.thread_count()
    yield run
    _C.set_thread_count(threads)


def test_inspect_describes_a_file_prefix_or_folder(model, sampan):
    shown = sampan("inspect", model)
    assert shown == sampan("inspect", model.with_suffix("")) == sampan("inspect", model.parent)
    for line in (
        "format: PIR JSON (Paddle 3)",
        "parameters: 224 values in 2 tensors (0.9 kB)",
        "inputs: image float32 [-1, 3, -1, -1]",
        "outputs: fetch_name_0 float32 [-1, 8, -1, -1]",
        " 1 conv2d",
        "unsupported: none",
    ):
        assert line in shown.splitlines()


def test_inspect_needs_neither_weights_nor_support(model, sampan):
    model.with_suffix(".pdiparams").unlink()
    model.write_text(model.read_text().replace('"1.relu"', json.dumps("1.novel\x1b")))
    shown = sampan("inspect", model.parent)
    assert "net.pdiparams (missing)" in shown and "unsupported: novel\\x1b\n" in shown


@pytest.mark.parametrize(
    "options, shape",
    [([], [1, 3, 224, 224]), (["--shape", "2x3x9x9"], [2, 3, 9, 9]), (["--shape", "image=[1, 3, 5, 7]"], [1, 3, 5, 7])],
)
def test_bench_times_the_shapes_that_it_is_given(model, sampan, options, shape):
    shown = sampan("bench", model, "--runs", 2, "--threads", 1, *options)
    assert f"inputs: image float32 {shape}\nthreads: 1\n" in shown and "of 2 runs" in shown
    assert re.search(rf"[\d.]+ [\d.]+% 1 [\d.]+ \d+% conv.* {re.escape(str(shape))} -> ", shown)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["inspect", "absent"], "sampan inspect: absent.json: cannot open it"),
        (["bench", "net", "--shape", "x=1,3"], "sampan bench: --shape x=1,3: the model's inputs are image"),
        (["bench", "net", "--shape", "1,-3"], "it must be sizes such as"),
        (["bench", "net", "--shape", "1,4,8,8"], r"input image is \[1, 4, 8, 8\]"),
        (["bench", "net", "--shape", "99999,3,99999,99999"], "sampan bench: .*allocate"),
    ],
)
def test_mistakes_end_in_a_message(model, sampan, monkeypatch, arguments, message):
    monkeypatch.chdir(model.parent)
    with pytest.raises(SystemExit, match=message):
        sampan(*arguments)
