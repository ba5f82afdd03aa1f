"""The files of Paddle 1.x and 2.x as wholes: where they lie, what they declare, and their faults."""

import pickle
import random

import legacy_files
import numpy as np
import pytest
from legacy_files import Block, Variable, op, program

import sampan as paddle

WEIGHTS = {"w_2": np.float32([[1, 2], [3, 4], [5, 6]]), "w_10": np.float32([10, 20])}
X = np.float32([[1, 0, 1]])
WANT = X @ WEIGHTS["w_2"] + WEIGHTS["w_10"]
LINEAR = [
    op("mul", {"X": "x", "Y": "w_2"}, {"Out": "y"}, op_callstack=["a note"]),
    op("elementwise_add", {"X": "y", "Y": "w_10"}, {"Out": "y"}, axis=1),
]
PROGRAM = program({"x": Variable((-1, 3))}, LINEAR, ["x"], ["y"], WEIGHTS)


def predictor(*paths):
    return paddle.inference.create_predictor(paddle.inference.Config(*paths))


def from_memory(content, weights=b""):
    config = paddle.inference.Config()
    config.set_model_buffer(content, len(content), weights, len(weights))
    return paddle.inference.create_predictor(config)


def of_x(shape, ops, **declared):
    variables = {name: Variable(shape) for name, shape in {"x": shape, **declared}.items()}
    return program(variables, ops, ["x"], ["y"])


@pytest.fixture
def files(tmp_path):
    (tmp_path / "net.pdmodel").write_bytes(PROGRAM)
    (tmp_path / "net.pdiparams").write_bytes(legacy_files.weights(WEIGHTS))
    return tmp_path / "net.pdmodel", tmp_path / "net.pdiparams"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "__model__").write_bytes(PROGRAM)
    for name, x in WEIGHTS.items():
        (tmp_path / name).write_bytes(legacy_files.record(x))
    return tmp_path


def test_the_format_is_told_by_content(files):
    misnamed = files[0].rename(files[0].with_suffix(".json"))
    np.testing.assert_array_equal(predictor(misnamed, files[1]).run([X])[0], WANT)
    paddle.jit.save(paddle.jit.load(misnamed.with_suffix("")), files[0].parent / "new", [paddle.to_tensor(X)])
    (files[0].parent / "new.json").rename(files[0])
    np.testing.assert_array_equal(predictor(files[0], files[0].parent / "new.pdiparams").run([X])[0], WANT)


def test_a_model_loads_from_memory():
    np.testing.assert_array_equal(from_memory(PROGRAM, legacy_files.weights(WEIGHTS)).run([X])[0], WANT)


def test_a_folder_has_a_file_for_each_parameter(folder):
    np.testing.assert_array_equal(predictor(folder).run([X])[0], WANT)
    np.testing.assert_array_equal(paddle.jit.load(folder)(X), WANT)
    assert len(paddle.load(folder)) == 2
    (folder / "w_2").unlink()
    with pytest.raises(FileNotFoundError, match="w_2: "):
        predictor(folder)


@pytest.mark.parametrize("name", ["../w", "a/../../w", "/w", "w\0x"])
def test_a_parameter_cannot_lie_outside_its_folder(tmp_path, name):
    (tmp_path / "model").mkdir()
    (tmp_path / "w").write_bytes(legacy_files.record(X))
    (tmp_path / "model/__model__").write_bytes(program({}, [], [], [name], {name: X}))
    with pytest.raises(ValueError, match="is not that of a file inside"):
        predictor(tmp_path / "model")


def test_jit_load_takes_the_names_of_the_files(files):
    files[0].rename(files[0].parent / "graph")
    files[1].rename(files[0].parent / "numbers")
    layer = paddle.jit.load(files[0].parent, model_filename="graph", params_filename="numbers")
    np.testing.assert_array_equal(layer(X), WANT)


def test_jit_load_prefers_a_prefix_to_a_folder_of_that_name(files):
    files[0].with_suffix("").mkdir()
    np.testing.assert_array_equal(paddle.jit.load(files[0].with_suffix(""))(X), WANT)


def test_the_notes_beside_the_weights_name_and_freeze_parameters(files):
    notes = {
        "w_2": {"structured_name": "weight", "trainable": True},
        "w_10": {"structured_name": "bias", "trainable": False},
    }
    files[1].with_suffix(".pdiparams.info").write_bytes(pickle.dumps(notes, 2))
    layer = paddle.jit.load(files[0].with_suffix(""))
    layer(X).sum().backward()
    assert {key: x.grad is not None for key, x in layer.state_dict().items()} == {"weight": True, "bias": False}
    linear = paddle.nn.Linear(3, 2)
    linear.set_state_dict(paddle.load(files[0].with_suffix("")))
    np.testing.assert_array_equal(linear(paddle.to_tensor(X)), WANT)


def test_inputs_and_outputs_go_by_column():
    ops = [op("elementwise_sub", {"X": "a", "Y": "b"}, {"Out": "c"})]
    engine = from_memory(program({"a": Variable((3,)), "b": Variable((3,))}, ops, ["b", "a"], ["c", "a"]))
    assert (engine.get_input_names(), engine.get_output_names()) == (["b", "a"], ["c", "a"])
    np.testing.assert_array_equal(engine.run([X[0], 3 * X[0]])[0], 2 * X[0])


def test_an_image_may_have_other_sizes_than_it_is_declared_with():
    pool = op("pool2d", {"X": "x"}, {"Out": "pooled"}, pooling_type="max", ksize=[1, 1], global_pooling=True)
    engine = from_memory(
        of_x(
            (1, 3, 32, 100), [pool, op("squeeze2", {"X": "pooled"}, {"Out": "y"}, axes=[1, 2, 3])], pooled=(1, 3, 1, 1)
        )
    )
    assert engine.run([np.ones((2, 3, 48, 7), "float32")])[0].shape == [2, 3]
    with pytest.raises(ValueError, match=r"input x is \[1, 4, 32, 100\]"):
        engine.run([np.ones((1, 4, 32, 100), "float32")])


def test_a_size_that_an_operation_needs_stays_as_declared():
    engine = from_memory(of_x((2, 3), [op("unbind", {"X": "x"}, {"Out": ["first", "y"]})]))
    np.testing.assert_array_equal(engine.run([np.concatenate([X, 2 * X])])[0], 2 * X[0])


def test_a_squeeze_before_an_output_goes_by_the_sizes_of_the_run(tmp_path):
    ops = [op("squeeze2", {"X": "x"}, {"Out": "s"}, axes=[2, 3]), op("scale", {"X": "s"}, {"Out": "y"}, scale=1.0)]
    (tmp_path / "net.pdmodel").write_bytes(of_x((-1, 2, -1, -1), ops))
    engine, layer = predictor(tmp_path), paddle.jit.load(tmp_path / "net")
    for shape, want in ((1, 2, 1, 1), [1, 2]), ((1, 2, 1, 5), [1, 2, 5]), ((1, 2, 4, 5), [1, 2, 4, 5]):
        assert engine.run([np.ones(shape, "float32")])[0].shape == layer(paddle.ones(shape)).shape == want


def test_a_reduction_keeps_the_one_axis_that_old_programs_declare():
    engine = from_memory(of_x((1, 3), [op("reduce_sum", {"X": "x"}, {"Out": "y"}, reduce_all=True)], y=(1,)))
    assert engine.run([X])[0].tolist() == [2]


def test_an_end_of_minus_one_reaches_the_start_going_backwards():
    backwards = op("strided_slice", {"Input": "x"}, {"Out": "y"}, axes=[0], starts=[2**31 - 1], ends=[-1], strides=[-2])
    assert from_memory(of_x((5,), [backwards])).run([np.arange(5, dtype="float32")])[0].tolist() == [4, 2, 0]


def test_quantized_weights_are_int8_whatever_is_declared():
    stored = {"w": np.int8([127, -127]), "scale": np.float32([2])}
    ops = [op("dequantize_linear", {"X": "w", "Scale": "scale"}, {"Y": "y"}, quant_axis=-1)]
    content = program({}, ops, [], ["y"], {name: x.astype("float32") for name, x in stored.items()})
    np.testing.assert_allclose(from_memory(content, legacy_files.weights(stored)).run([])[0], [2, -2], rtol=1e-6)


def test_all_unknown_operations_are_listed_by_their_legacy_names():
    inner = legacy_files.block(1, 0, {}, [op("tree_conv", {}, {})])
    with pytest.raises(NotImplementedError, match=r"not supported: pyramid_hash, tree_conv$"):
        from_memory(of_x((1,), [op("pyramid_hash", {}, {}), op("while", {}, {}, sub_block=Block(1))]) + inner)


def test_an_input_that_no_rule_reads_is_refused():
    with pytest.raises(NotImplementedError, match="conv2d: its input Bias is not supported"):
        from_memory(of_x((1, 1, 1, 1), [op("conv2d", {"Input": "x", "Filter": "x", "Bias": "x"}, {"Output": "y"})]))


@pytest.mark.parametrize("which", [0, 1], ids=["program", "weights"])
def test_a_file_cut_anywhere_is_refused(files, which):
    whole = files[which].read_bytes()
    for length in range(1, len(whole)):
        files[which].write_bytes(whole[:length])
        with pytest.raises(ValueError, match=f"{files[which].name}: the file is cut short"):
            predictor(*files)


def test_damage_raises_or_runs():
    rng, weights, raised = random.Random(0), legacy_files.weights(WEIGHTS), 0
    for _ in range(500):
        damaged = bytearray(PROGRAM)
        damaged[rng.randrange(len(damaged))] ^= 1 << rng.randrange(8)
        try:
            from_memory(bytes(damaged), weights).run([X])
        except (ValueError, TypeError, NotImplementedError):
            raised += 1
    assert 0 < raised < 500


def test_a_huge_parameter_is_refused_before_it_is_allocated():
    huge = Variable((2**20, 2**20), persistable=True)
    description = legacy_files.tensor_desc(huge)
    with pytest.raises(ValueError, match="parameter w needs 4398046511104 bytes and 0 remain"):
        from_memory(program({"w": huge}, [], [], ["w"]), bytes(16) + bytes([len(description), 0, 0, 0]) + description)


HUGE = op("fill_constant", {}, {"Out": "huge"}, shape=np.array([2**20, 2**20]), value=1.0)
TOTAL = op("reduce_sum", {"X": "huge"}, {"Out": "total"}, reduce_all=True)


def test_a_huge_constant_is_not_made_at_load():
    assert from_memory(of_x((1,), [HUGE, op("exp", {"X": "huge"}, {"Out": "y"})])).get_output_names() == ["y"]
    resize = op("nearest_interp_v2", {"X": "x", "Scale": "total"}, {"Out": "y"})
    with pytest.raises(ValueError, match="takes more than 1048576 elements"):
        from_memory(of_x((1, 1, 2, 2), [HUGE, TOTAL, resize]))


def test_the_number_of_operations_is_limited():
    with pytest.raises(ValueError, match="more than 1048576 blocks, variables and operations"):
        from_memory(legacy_files.field(1, b"\x08\x00" + legacy_files.field(4, op("a", {}, {})) * 2**20))
