import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sampan as paddle
from sampan.inference import Config, DataType, create_predictor
from sampan.static import InputSpec


@pytest.fixture
def folder(tmp_path):
    paddle.jit.save(lambda x: x * 2, tmp_path / "double", [InputSpec([None, 3])])
    return tmp_path


@pytest.fixture
def predictor(folder):
    return create_predictor(Config(folder / "double.json", folder / "double.pdiparams"))


def test_arrays_go_through_handles(predictor):
    assert (predictor.get_input_names(), predictor.get_output_names()) == (["x"], ["fetch_name_0"])
    source, result = predictor.get_input_handle("x"), predictor.get_output_handle("fetch_name_0")
    assert (source.shape(), result.type()) == ([-1, 3], DataType.FLOAT32)
    array = np.arange(6, dtype="float32").reshape(3, 2).T
    source.reshape([2, 3])
    source.copy_from_cpu(array)
    want = array * 2
    array[:] = 0
    predictor.run()
    assert result.shape() == [2, 3]
    np.testing.assert_array_equal(result.copy_to_cpu(), want)


def test_run_takes_and_returns_tensors_with_no_history(predictor):
    (y,) = predictor.clone().run([paddle.to_tensor([[1.0, 2, 3]], stop_gradient=False)])
    assert y.tolist() == [[2, 4, 6]] and y.stop_gradient


def test_each_way_to_name_a_model(folder):
    for arguments in (folder,), (folder, "double"), (folder / "double",), (str(folder / "double.json"), ""):
        config = Config(*arguments)
        config.disable_gpu()
        config.enable_mkldnn()
        config.set_mkldnn_cache_capacity(10)
        config.set_cpu_math_library_num_threads(1)
        assert create_predictor(Config(config)).get_input_names() == ["x"]


def test_threads_that_share_a_predictor_keep_their_own_values(predictor):
    source, result = predictor.get_input_handle("x"), predictor.get_output_handle("fetch_name_0")
    together = threading.Barrier(3, timeout=30)

    def serve(value):
        source.copy_from_cpu(np.full((value, 3), value, "float32"))
        together.wait()
        predictor.run()
        together.wait()
        return result.copy_to_cpu().tolist()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(serve, (1, 2, 3))) == [[[2 * value] * 3] * value for value in (1, 2, 3)]


@pytest.mark.parametrize(
    "call, kind, message",
    [
        (lambda p: p.run(), ValueError, "input x was not set"),
        (lambda p: p.run([]), ValueError, "takes 1 inputs and got 0"),
        (lambda p: p.run([np.ones((1, 3))]), TypeError, "input x is float64 and the model takes float32"),
        (lambda p: p.run([paddle.ones([3])]), ValueError, r"input x is \[3\] and the model takes \[-1, 3\]"),
        (lambda p: p.run([paddle.ones([2, 4])]), ValueError, r"input x is \[2, 4\]"),
        (lambda p: p.get_input_handle("image"), ValueError, r"no 'image' among \['x'\]"),
        (lambda p: p.get_input_handle("x").copy_from_cpu([1.0]), TypeError, "a NumPy array"),
        (lambda p: p.get_output_handle("fetch_name_0").copy_to_cpu(), RuntimeError, "has no value"),
        (lambda p: Config().enable_use_gpu(100, 0), NotImplementedError, "enable_use_gpu: a GPU"),
        (lambda p: create_predictor(Config()), ValueError, "names no model"),
    ],
)
def test_mistakes_are_named(call, kind, message, predictor):
    with pytest.raises(kind, match=message):
        call(predictor)
