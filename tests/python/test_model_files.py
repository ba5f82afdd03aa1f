"""Model files as they are found: missing, cut short, swapped, damaged, or saved by an editor."""

import json
import os
import random
import resource
import signal

import numpy as np
import portable_models
import pytest

import sampan as paddle
from sampan.static import InputSpec

SAMPLE = np.ones((2, 1, 8, 8), "float32")


def predict(program, weights):
    return paddle.inference.create_predictor(paddle.inference.Config(program, weights)).run([SAMPLE])[0].numpy()


@pytest.fixture
def files(tmp_path):
    folder = tmp_path / "我的 模型 (v2)"
    paddle.jit.save(portable_models.convolutional(), folder / "net", [InputSpec([None, 1, 8, 8])])
    return folder / "net.json", folder / "net.pdiparams"


def edit_operations(path, change):
    model = json.loads(path.read_text())
    change(model["program"]["regions"][0]["blocks"][0]["ops"])
    path.write_text(json.dumps(model))


def test_a_program_saved_by_an_editor_gives_the_same_result(files):
    want = predict(*files)
    indented = json.dumps(json.loads(files[0].read_text()), indent=2).replace("\n", "\r\n")
    files[0].write_bytes(("\ufeff\n" + indented + "\r\n").encode())
    np.testing.assert_array_equal(predict(*files), want)


@pytest.mark.parametrize("which", [0, 1], ids=["program", "weights"])
@pytest.mark.parametrize("content", [None, b"", b"<!DOCTYPE html>\n<html><h1>404 Not Found</h1></html>\n", b"[1, 2]"])
def test_a_wrong_file_is_named(files, which, content):
    files[which].unlink()
    if content is not None:
        files[which].write_bytes(content)
    with pytest.raises(FileNotFoundError if content is None else ValueError, match=f"{files[which].name}: "):
        predict(*files)


@pytest.mark.parametrize("which", [0, 1], ids=["program", "weights"])
def test_a_file_cut_anywhere_is_refused(files, which):
    whole = files[which].read_bytes()
    for length in [*range(1, 40), *random.Random(0).sample(range(40, len(whole)), 30)]:
        files[which].write_bytes(whole[:length])
        with pytest.raises(ValueError, match=f"{files[which].name}: the file is cut short"):
            predict(*files)


def test_swapped_files_are_recognised(files):
    with pytest.raises(ValueError, match=r"net\.pdiparams: .*swapped"):
        predict(*files[::-1])


def test_the_weights_of_another_model_are_refused(files, tmp_path):
    paddle.jit.save(paddle.nn.Linear(2, 2), tmp_path / "other", [InputSpec([2])])
    with pytest.raises(ValueError, match=r"other\.pdiparams: it does not fit .*net\.json: parameter .* \[6\] there"):
        predict(files[0], tmp_path / "other.pdiparams")
    files[1].write_bytes(files[1].read_bytes() + b"\0")
    with pytest.raises(ValueError, match="1 bytes follow"):
        predict(*files)


def test_damage_raises_or_runs(files):
    """A changed digit mostly leaves valid JSON, and so reaches the importer's checks."""
    rng, whole, raised = random.Random(0), files[0].read_bytes(), 0
    digits = [at for at, byte in enumerate(whole) if byte in b"0123456789"]
    for _ in range(200):
        damaged = bytearray(whole)
        for at in rng.sample(digits, 2):
            damaged[at] = rng.choice(b"0123456789")
        files[0].write_bytes(damaged)
        try:
            predict(*files)
        except (ValueError, TypeError, NotImplementedError):
            raised += 1
    assert 0 < raised < 200


def test_all_unknown_operations_are_listed(files):
    def rename(ops):
        ops[-3]["#"], ops[-4]["#"] = "1.unheard_of", "1.made_up"

    edit_operations(files[0], rename)
    with pytest.raises(NotImplementedError, match=r"net\.json: .*made_up, unheard_of$"):
        predict(*files)


def test_a_fault_in_an_operation_is_placed(files):
    edit_operations(files[0], lambda ops: next(op for op in ops if op["#"] == "1.conv2d")["A"].pop(0))
    with pytest.raises(ValueError, match=r"net\.json: conv2d: the attribute strides is missing \(in operation 1,"):
        predict(*files)


def test_the_limits_of_nesting_and_size(files):
    files[0].write_text("[" * 513 + "]" * 513)
    with pytest.raises(ValueError, match="more than 512 levels"):
        predict(*files)
    os.truncate(files[0], 2**28 + 1)
    with pytest.raises(ValueError, match=f"a program may have {2**28}"):
        predict(*files)


def test_a_save_that_fails_part_way_leaves_the_old_files_whole(files):
    before = [file.read_bytes() for file in files]
    larger = paddle.nn.Linear(200, 200)
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"net\.pdiparams: cannot write it"):
            paddle.jit.save(larger, files[0].with_suffix(""), [InputSpec([200])])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [file.read_bytes() for file in files] == before
    assert set(files[0].parent.iterdir()) == set(files)


def test_weights_are_stored_as_paddle_stores_them(tmp_path):
    first, second = (paddle.create_parameter([1], "float32", attr=name) for name in ("w_2", "w_10"))
    first.set_value(np.float32([1]))
    second.set_value(np.float32([2]))
    paddle.jit.save(lambda: first + second, tmp_path / "net")
    header = bytes(16) + b"\x04\0\0\0\x08\x05\x10\x01"
    assert (tmp_path / "net.pdiparams").read_bytes() == b"".join(header + np.float32(x).tobytes() for x in (2, 1))
