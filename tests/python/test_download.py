"""The downloader, the unpacking of archives and `hub`, against a server on loopback."""

import hashlib
import io
import os
import shutil
import sys
import tarfile

import numpy as np
import pytest
from served_files import serving, tar_of, written, zip_of

import sampan as paddle
from sampan.utils import archive, download

DATA = bytes(range(1, 251)) * 1000
MD5 = hashlib.md5(DATA).hexdigest()


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path) as running:
        yield running


def test_a_file_is_fetched_once_and_again_when_damaged(server, tmp_path, capsys):
    server.files |= {"/w.bin?key=1": "/moved", "/moved": DATA}
    for _ in range(2):
        path = download.get_weights_path_from_url(f"{server.url}/w.bin?key=1", MD5.upper())
    assert path == str(tmp_path / "weights/w.bin") and download.md5file(path) == MD5
    assert server.requests["/moved"] == 1 and "100% [###" in capsys.readouterr().err
    written(tmp_path / "weights/w.bin", b"damaged")
    assert download.md5file(download.get_weights_path_from_url(f"{server.url}/w.bin?key=1", MD5)) == MD5


@pytest.mark.parametrize("failure", [503, (DATA[:1000], len(DATA)), DATA[::-1]], ids=["busy", "cut", "wrong"])
def test_passing_failures_are_retried(server, tmp_path, failure):
    server.files["/%E6%95%B0%20a"] = [failure, failure, (DATA, None)]
    assert download.md5file(download.get_path_from_url(f"{server.url}/数 a", tmp_path, MD5)) == MD5


@pytest.mark.parametrize(
    ("answer", "md5", "cause", "tries"),
    [(404, None, "404", 1), ((b"abc", 10), None, "7 bytes before the end", 3), (b"abc", MD5, f"not {MD5}", 3)],
)
def test_a_failed_download_names_its_cause_and_keeps_the_old_file(server, tmp_path, answer, md5, cause, tries):
    server.files["/a"] = answer
    written(tmp_path / "a", b"old")
    with pytest.raises(RuntimeError, match=f"/a failed: .*{cause}"):
        download.get_path_from_url(f"{server.url}/a", tmp_path, md5, check_exist=False)
    assert (server.requests["/a"], os.listdir(tmp_path), (tmp_path / "a").read_bytes()) == (tries, ["a"], b"old")


def test_bad_addresses_and_names(server, tmp_path):
    with pytest.raises(ValueError, match="http://"):
        download.get_path_from_url(written(tmp_path / "a", b"a"), tmp_path / "cache")
    with pytest.raises(ValueError, match="file name"):
        download.get_path_from_url(f"{server.url}/", tmp_path)
    with pytest.raises(ValueError, match="outside the cache"):
        paddle.dataset.common.download(f"{server.url}/a", "../up", None)
    assert not server.requests
    assert download._get_unique_endpoints(["b:2", "a:2", "a:1"]) == {"a:1", "b:2"}


@pytest.mark.parametrize("pack", [tar_of, zip_of])
@pytest.mark.parametrize(
    ("names", "top", "inside"),
    [(["x"], "x", ""), (["./v1.0/x", "./v1.0/y/z"], "v1.0", "y/z"), (["x", "y"], "pack", "y")],
)
def test_archives_are_unpacked(server, tmp_path, pack, names, top, inside):
    server.files["/pack.bin"] = pack(dict.fromkeys(names, b"text"))
    for _ in range(2):
        assert download.get_path_from_url(f"{server.url}/pack.bin", tmp_path) == str(tmp_path / top)
    assert (tmp_path / top / inside).read_bytes() == b"text" and set(os.listdir(tmp_path)) == {"pack.bin", top}


def test_unpacking_keeps_the_other_files_of_a_folder(tmp_path):
    written(tmp_path / "data/mine", b"mine")
    archive.extract(written(tmp_path / "a.zip", zip_of({"data/theirs": b"x"})))
    assert sorted(os.listdir(tmp_path / "data")) == ["mine", "theirs"]


@pytest.mark.parametrize("pack", [tar_of, zip_of])
def test_members_stay_inside(tmp_path, pack):
    for name in ("../../../escaped", str(tmp_path / "escaped")):
        with pytest.raises(ValueError, match="outside"):
            archive.extract(written(tmp_path / "in/a.bin", pack({"fine": b"", name: b""})))
    assert [path.name for path in tmp_path.rglob("*")] == ["in", "a.bin"]


def test_links_damage_and_lack_of_room(tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "links.tar", "w") as tar:
        link = tarfile.TarInfo("top/link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        tar.addfile(link)
        tar.addfile(tarfile.TarInfo("top/link/file"), io.BytesIO())
    with pytest.warns(UserWarning, match="top/link"):
        archive.extract(tmp_path / "links.tar")
    assert not (tmp_path / "file").exists() and (tmp_path / "top/link/file").exists()
    whole = tar_of({"big": np.random.default_rng(0).bytes(100_000)})
    with pytest.raises(ValueError, match=r"cut\.tgz is cut off"):
        archive.extract(written(tmp_path / "cut.tgz", whole[:50_000]))
    monkeypatch.setattr(shutil, "disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=10))
    with pytest.raises(OSError, match="more than the disk has free"):
        archive.extract(written(tmp_path / "whole.tgz", whole))
    assert not (tmp_path / "big").exists()


HUBCONF = """
dependencies = ["numpy"]
def linear(width=2):
    "One layer."
    import hub_part_of_a_test
    return hub_part_of_a_test.nn.Linear(width, 1)
def _hidden(): pass
"""


def test_hub(server, tmp_path):
    files = {"net-v1/hubconf.py": HUBCONF, "net-v1/hub_part_of_a_test.py": "from sampan import nn"}
    server.files["/me/net/v/1.zip"] = [zip_of(files), 404, zip_of({"net/hubconf.py": "dependencies = ['absent_']"})]
    search_path = list(sys.path)
    assert paddle.hub.list("me/net:v/1") == ["linear"]
    assert paddle.hub.load("me/net:v/1", "linear", width=3).weight.shape == [3, 1]
    with pytest.raises(RuntimeError, match="404"):
        paddle.hub.list("me/net:v/1", force_reload=True)
    assert paddle.hub.help(tmp_path / "hub/me_net_v_1", "linear", source="local") == "One layer."
    with pytest.raises(RuntimeError, match="no function 'other'"):
        paddle.hub.load("me/net:v/1", "other")
    with pytest.raises(RuntimeError, match="not installed: absent_"):
        paddle.hub.load("me/net:v/1", "linear", force_reload=True)
    with pytest.raises(ValueError, match="source='local'"):
        paddle.hub.list(tmp_path)
    assert sys.path == search_path and os.listdir(tmp_path / "hub") == ["me_net_v_1"]


def test_state_dict_from_url(server, tmp_path):
    paddle.save({"w": paddle.ones([2])}, stream := io.BytesIO())
    server.files |= {"/w": stream.getvalue(), "/w.zip": zip_of({"inner": stream.getvalue()})}
    state = paddle.hub.load_state_dict_from_url(
        f"{server.url}/w", check_hash=hashlib.md5(stream.getvalue()).hexdigest()
    )
    assert state["w"].tolist() == [1, 1] and (tmp_path / "home/hub/checkpoints/w").exists()
    state = paddle.hub.load_state_dict_from_url(f"{server.url}/w.zip", tmp_path, file_name="v.zip", map_location="np")
    assert isinstance(state["w"], np.ndarray) and (tmp_path / "v.zip").exists()
    with pytest.raises(RuntimeError, match="MD5"):
        paddle.hub.load_state_dict_from_url(f"{server.url}/w", check_hash=MD5)
