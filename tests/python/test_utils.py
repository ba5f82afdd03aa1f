import collections

import numpy as np
import pytest

import sampan as paddle
from sampan import utils
from sampan.utils import dlpack


def test_dlpack_shares_memory_unless_told_to_copy():
    array = np.arange(4, dtype="float32")
    shared, copied = dlpack.from_dlpack(array, device="cpu", copy=False), dlpack.from_dlpack(array, copy=True)
    again = dlpack.from_dlpack(dlpack.to_dlpack(shared))
    array[0] = 9
    assert (shared.tolist(), again.tolist(), copied.tolist()) == ([9, 1, 2, 3], [9, 1, 2, 3], [0, 1, 2, 3])


def test_dlpack_refuses_other_objects():
    with pytest.raises(TypeError, match="to_dlpack"):
        dlpack.to_dlpack([1])
    with pytest.raises(TypeError, match="from_dlpack"):
        dlpack.from_dlpack([1])


def test_try_import():
    assert utils.try_import("numpy.linalg") is np.linalg
    with pytest.raises(ImportError, match="pip install absent_package"):
        utils.try_import("absent_package.part")
    with pytest.raises(ImportError, match=r"^ask us$"):
        utils.try_import("absent_package", "ask us")


def test_versions(capsys):
    assert paddle.__version__ == paddle.version.full_version == "3.3.1"
    utils.require_version("2.10", "3.3.1")
    for bounds in ["3.10"], ["2", "3.3"]:
        with pytest.raises(RuntimeError, match=r"provides 3\.3\.1"):
            utils.require_version(*bounds)
    paddle.version.show()
    utils.run_check()
    assert {"minor: 3", "cuda: False", "sampan works on cpu."} <= set(capsys.readouterr().out.splitlines())


def test_deprecated_warns_or_raises_by_level():
    def old():
        return 1

    assert "deprecated since 2.0; use new" in utils.deprecated("new", "2.0")(old).__doc__
    with pytest.warns(DeprecationWarning, match="old is deprecated: slow"):
        assert utils.deprecated(reason="slow", level=1)(old)() == 1
    with pytest.raises(RuntimeError, match="old is deprecated"):
        utils.deprecated(level=2)(old)()


def test_nests():
    point = collections.namedtuple("Point", "x y")
    nest = {"b": 1, "a": [2, point(3, 4)]}
    assert utils.flatten(nest) == [2, 3, 4, 1]
    assert utils.pack_sequence_as(nest, "wxyz") == {"b": "z", "a": ["w", ("x", "y")]}
    assert utils.map_structure(int.__mul__, nest, nest)["a"][1].y == 16
    with pytest.raises(ValueError, match="4 leaves"):
        utils.pack_sequence_as(nest, [1])
