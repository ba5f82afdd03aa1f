import argparse
import collections
import io
import os
import pickle
import random
import resource
import signal
import types

import numpy as np
import pytest

import sampan as paddle
from sampan.framework import checkpoint

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64", "complex64"]


def tensor(*values):
    return paddle.to_tensor(list(values))


def saved(obj, **options):
    stream = io.BytesIO()
    paddle.save(obj, stream, **options)
    return stream.getvalue()


def loaded(data, **options):
    return paddle.load(io.BytesIO(data), **options)


class Call:
    def __init__(self, *recipe):
        self.recipe = recipe

    def __reduce__(self):
        return self.recipe


@pytest.mark.parametrize("options", [{"protocol": 2}, {"protocol": 3}, {}, {"safetensors": True}], ids=str)
def test_every_dtype_and_odd_shapes_come_back(options):
    base = paddle.to_tensor(np.arange(6.0).reshape(2, 3))
    state = {dtype: base.astype(dtype) for dtype in DTYPES}
    state |= {"0-d": base.sum(), "empty": base[:0], "transposed": base.T}
    back = loaded(saved(state, **options), safetensors="safetensors" in options)
    assert list(back) == list(state)
    for key, value in state.items():
        assert back[key].dtype == value.dtype
        np.testing.assert_array_equal(back[key].numpy(), value.numpy(), strict=True)


def test_state_dict_is_arrays_and_a_name_table():
    layer = paddle.nn.Linear(2, 3)
    data = saved(layer.state_dict())
    raw = pickle.loads(data)
    assert b"sampan" not in data
    assert type(raw) is dict and type(raw["weight"]) is np.ndarray
    assert raw[checkpoint.NAME_TABLE] == {"weight": layer.weight.name, "bias": layer.bias.name}
    assert loaded(data)["weight"].name == layer.weight.name
    assert list(loaded(data, keep_name_table=True)) == list(raw)
    assert type(loaded(data, return_numpy=True)["bias"]) is np.ndarray


def test_nested_objects_keep_their_types():
    x = tensor(1.0, 2.0)
    obj = collections.OrderedDict(
        tensors=[x, (x, 3)],
        array=np.ones(2),
        words=np.array(["a", "bc"]),
        mixed=np.array([1, None]),
        best=np.float32(0.5),
        seen={1},
        space=types.SimpleNamespace(x=x),
        rng=np.random.RandomState(0).get_state(),
    )
    assert pickle.loads(saved(obj))["tensors"][0][0] == x.name
    back = loaded(saved(obj))
    assert type(back) is collections.OrderedDict
    assert back["tensors"][0].tolist() == [1, 2]
    assert back["tensors"][0] is back["tensors"][1][0] is back["space"].x
    assert type(back["array"]) is np.ndarray
    assert (back["words"].tolist(), back["mixed"].tolist()) == (["a", "bc"], [1, None])
    assert (back["best"], back["seen"]) == (0.5, {1})
    np.testing.assert_equal(back["rng"], obj["rng"])


def test_dtypes_and_shapes_are_stored_without_our_names():
    x = tensor(1, 2)
    data = saved([x.dtype, x.dtype, x.shape, x.get_tensor()])
    assert b"sampan" not in data
    assert loaded(data)[:3] == [paddle.int64, paddle.int64, [2]]
    assert loaded(data)[3].tolist() == [1, 2]


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_plain_pickles_of_arrays_load_as_tensors(protocol):
    array = np.arange(6.0).reshape(2, 3)
    arrays = {"c": array, "fortran": np.asfortranarray(array), "big-endian": array.astype(">f4")}
    arrays["dense"] = Call(eval, ("data", {"data": array}))
    for value in loaded(pickle.dumps(arrays, protocol)).values():
        assert isinstance(value, paddle.Tensor) and value.tolist() == array.tolist()


def test_old_protocols_cut_large_arrays(monkeypatch):
    monkeypatch.setattr(checkpoint, "_LARGEST_PIECE_BYTES", 16)
    x = paddle.to_tensor(np.arange(10, dtype="float32").reshape(2, 5))
    data = saved({"w": x}, protocol=2)
    table = pickle.loads(data)["UnpackBigParamInfor@@"]
    assert table == {"w": {"OriginShape": (2, 5), "slices": ["w@@.0", "w@@.1", "w@@.2"]}}
    assert {key: value.tolist() for key, value in loaded(data).items()} == {"w": x.tolist()}


def test_a_stream_holds_several_objects():
    record = saved(tensor(1.0, 2.0), use_binary_format=True)
    assert record == bytes(16) + b"\x04\0\0\0\x08\x05\x10\x02" + np.float32([1, 2]).tobytes()
    stream = io.BytesIO(record + saved([3]) + saved(tensor(4)))
    assert (paddle.load(stream).tolist(), paddle.load(stream), paddle.load(stream).tolist()) == ([1, 2], [3], [4])
    with pytest.raises(ValueError, match="at its end"):
        paddle.load(stream)


def test_the_weights_of_an_exported_model_load_by_its_prefix(tmp_path):
    layer = paddle.nn.Linear(2, 3)
    paddle.jit.save(layer, str(tmp_path / "net"), input_spec=[paddle.static.InputSpec([None, 2])])
    assert layer.weight.tolist() in [value.tolist() for value in paddle.load(tmp_path / "net").values()]
    assert len(paddle.load(tmp_path, model_filename="net.json", params_filename="net.pdiparams")) == 2
    with pytest.raises(IsADirectoryError, match=tmp_path.name):
        paddle.load(tmp_path)
    with pytest.raises(ValueError, match=r"net\.pdiparams holds the nameless weights"):
        paddle.load(tmp_path / "net.pdiparams")


def test_save_makes_folders_follows_links_and_keeps_permissions(tmp_path):
    path, link = tmp_path / "我的 模型" / "权重 1.pdparams", tmp_path / "latest"
    paddle.save([1], path)
    path.chmod(0o640)
    link.symlink_to(path)
    paddle.save([2], link)
    assert paddle.load(path) == [2] and link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert os.listdir(path.parent) == [path.name]


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "w.pdparams"
    paddle.save([1], path)
    with pytest.raises(ValueError, match="state_dict"):
        paddle.save([paddle.nn.Linear(1, 1)], path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 22, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*w\.pdparams"):
            paddle.save(paddle.ones([1 << 21]), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert paddle.load(path) == [1]
    assert os.listdir(tmp_path) == [path.name]


def test_a_killed_save_leaves_the_old_file(tmp_path):
    class Fatal:
        def __reduce__(self):
            os.kill(os.getpid(), signal.SIGKILL)

    paddle.save([1], tmp_path / "w")
    if (child := os.fork()) == 0:
        try:
            paddle.save([paddle.ones([1 << 18]), Fatal()], tmp_path / "w")
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    assert paddle.load(tmp_path / "w") == [1]


def test_load_runs_nothing_from_the_file(tmp_path):
    marker = str(tmp_path / "marker.npy")
    calls = {
        "mkdir": Call(os.mkdir, (marker,)),
        "eval": Call(eval, (f"open({marker!r}, 'w').close()", {})),
        "save": Call(np.save, (marker, 0)),
        "ndarray": Call(np.ndarray, ((1,), "O", bytes(8))),
    }
    for name, call in calls.items():
        with pytest.raises(ValueError, match=f"{name}, which is refused"):
            loaded(pickle.dumps({"w": call}))
    assert not os.path.exists(marker)


def test_allow_admits_a_class():
    data = saved({"options": argparse.Namespace(rate=0.1)})
    with pytest.raises(ValueError, match=r"argparse\.Namespace.*allow="):
        loaded(data)
    assert loaded(data, allow=[argparse.Namespace])["options"].rate == 0.1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><html>404</html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"PK\x03\x04", "zip archive"),
        (b"\x80" + bytes(7) + b'{"w": ', "safetensors=True"),
        (b"hello", "not written by save"),
        (b"\x80\x04]" + b"]" * 5000 + b"a" * 5000 + b".", "nested more deeply"),
    ],
    ids=range(7),
)
def test_a_wrong_file_is_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "w.pdparams").write_bytes(content)
    with pytest.raises(ValueError, match=rf"w\.pdparams .*{cause}"):
        paddle.load(tmp_path / "w.pdparams")


@pytest.mark.parametrize("options", [{}, {"protocol": 2}, {"safetensors": True}], ids=str)
def test_cut_and_damaged_files_raise_and_never_crash(options):
    data, rng = saved({"a": tensor(1.0, 2.0), "b": tensor(3)}, **options), random.Random(0)
    safetensors = "safetensors" in options
    for length in range(len(data)):
        with pytest.raises(ValueError, match="load: the stream"):
            loaded(data[:length], safetensors=safetensors)
    for _ in range(500):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] ^= rng.randrange(1, 256)
        try:
            loaded(damaged, safetensors=safetensors)
        except (ValueError, MemoryError) as error:
            assert "the stream" in str(error)


def test_bad_arguments_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        paddle.load(tmp_path / "absent")
    with pytest.raises(IsADirectoryError, match=tmp_path.name):
        paddle.save([], tmp_path)
    with pytest.raises(ValueError, match="no file name"):
        paddle.save([], f"{tmp_path}/folder/")
    with pytest.raises(TypeError, match="path must be"):
        paddle.save("swapped.pdparams", {})
    with pytest.raises(ValueError, match="protocol must be"):
        saved([], protocol=5)
    with pytest.raises(ValueError, match="no option map_location"):
        loaded(b"", map_location="cpu")
    with pytest.raises(TypeError, match="allow must be a list"):
        loaded(saved([]), allow=argparse.Namespace)
    with pytest.raises(TypeError, match="one Tensor"):
        saved({}, use_binary_format=True)
