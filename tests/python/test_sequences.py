"""Offsets on their way through a predictor, and what the cases of `sequence_cases` cannot say."""

import json

import legacy_files
import numpy as np
import pytest
from legacy_files import Block, Variable, op

import sampan as paddle

ROWS = np.arange(10, dtype="float32").reshape(5, 2)
RAGGED = Variable((-1, 2), lod_level=1)
POOL = op("sequence_pool", {"X": "x"}, {"Out": "y"}, pooltype="SUM")


@pytest.fixture
def load(tmp_path):
    def load(inputs, *ops, outputs=("y",), blocks=b""):
        (tmp_path / "model.pdmodel").write_bytes(legacy_files.program(inputs, list(ops), inputs, outputs) + blocks)
        return paddle.inference.create_predictor(paddle.inference.Config(tmp_path / "model.pdmodel", ""))

    return load


def run(predictor, lod=None, **inputs):
    """The offsets are those of x. Gives each output with its own."""
    for name, x in inputs.items():
        predictor.get_input_handle(name).copy_from_cpu(np.asarray(x))
    predictor.get_input_handle("x").set_lod(lod or [])
    predictor.run()
    handles = map(predictor.get_output_handle, predictor.get_output_names())
    return [(handle.copy_to_cpu().tolist(), handle.lod()) for handle in handles]


def test_offsets_pass_through_ordinary_ops_and_change_between_runs(load):
    doubled = op("scale", {"X": "x"}, {"Out": "doubled"}, scale=2.0)
    joined = op("concat", {"X": ["dense", "doubled"]}, {"Out": "joined"}, axis=1)
    pooled = op("sequence_pool", {"X": "joined"}, {"Out": "y"}, pooltype="LAST")
    predictor = load({"x": RAGGED, "dense": Variable((-1, 1))}, doubled, joined, pooled, outputs=["doubled", "y"])
    assert predictor.get_input_names() == ["x", "dense"]
    for lod, last in ([[0, 2, 5]], [[2, 4, 6], [8, 16, 18]]), ([[0, 0, 5, 5]], [[0, 0, 0], [8, 16, 18], [0, 0, 0]]):
        assert run(predictor, lod, x=ROWS, dense=ROWS[:, :1]) == [((2 * ROWS).tolist(), lod), (last, [])]
    assert run(predictor, [[0]], x=ROWS[:0], dense=ROWS[:0, :1]) == [([], [[0]]), ([], [])]


def test_offsets_that_no_op_reads_may_be_left_out(load, tmp_path):
    predictor = load({"x": RAGGED}, op("relu", {"X": "x"}, {"Out": "y"}))
    assert run(predictor, x=ROWS) == [(ROWS.tolist(), [])]
    assert paddle.jit.load(tmp_path / "model")(paddle.to_tensor(ROWS)).tolist() == ROWS.tolist()


@pytest.mark.parametrize(
    ("lod", "message"),
    [
        ([], "x holds sequences, and its offsets .* were not set"),
        ([[0, 1], [0, 5]], "x has 2 levels of offsets .* takes 1"),
        *(([level], r"input x do not fit its shape \[5, 2\]") for level in ([], [2, 3], [0, 4], [0, 6], [0, 9, 5])),
    ],
)
def test_wrong_offsets_are_refused_by_name(load, lod, message):
    with pytest.raises(ValueError, match=message):
        run(load({"x": RAGGED}, POOL), lod, x=ROWS)


def test_a_model_that_needs_offsets_must_be_able_to_get_them(load, tmp_path):
    with pytest.raises(ValueError, match=r"has no offsets.*sequence_pool"):
        load({"x": Variable((-1, 2))}, POOL)
    load({"x": RAGGED}, POOL)
    with pytest.raises(NotImplementedError, match="only a predictor"):
        paddle.jit.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("kind", "slots", "attributes", "numbers"),
    [
        ("lod_reset", ["Y"], {}, [0, 3, 2, 5]),
        ("sequence_unpad", ["Length"], {}, [1, 1, 1, 1, 2**50]),
        ("sequence_unpad", ["Length"], {}, [1, 1, -1, 1, 1]),
        ("sequence_pad", ["PadValue"], {"padded_length": 2}, [0]),
        ("sequence_slice", ["Offset", "Length"], {}, [2, 0]),
        ("sequence_reshape", [], {"new_dim": 5}, [0]),
        ("frame", [], {"frame_length": 3, "hop_length": 1}, [0]),
    ],
)
def test_positions_outside_a_sequence_are_refused(load, kind, slots, attributes, numbers):
    inputs = {"x": Variable((-1, -1), lod_level=1), "numbers": Variable((-1,), "int64")}
    with pytest.raises((ValueError, IndexError), match=kind):
        predictor = load(inputs, op(kind, {"X": "x", **dict.fromkeys(slots, "numbers")}, {"Out": "y"}, **attributes))
        run(predictor, [[0, 2, 5]], x=ROWS, numbers=numbers)


def test_softmax_does_not_overflow(load):
    predictor = load({"x": Variable((-1, 1), lod_level=1)}, op("sequence_softmax", {"X": "x"}, {"Out": "y"}))
    assert run(predictor, [[0, 2, 3]], x=np.float32([[900], [900], [-900]]))[0][0] == [[0.5], [0.5], [1]]


def test_a_parent_outside_the_beams_is_refused(load):
    predictor = load(
        {"x": Variable((-1, 1, 2), "int64")}, op("gather_tree", {"Ids": "x", "Parents": "x"}, {"Out": "y"})
    )
    with pytest.raises(IndexError, match="parent 2 is not one of the 2 beams"):
        run(predictor, x=[[[0, 1]], [[2, 0]]])


@pytest.mark.parametrize("reverse", [False, True])
def test_a_block_runs_for_each_step(load, reverse):
    step = [
        op("elementwise_add", {"X": "x", "Y": "before"}, {"Out": "after"}),
        op("rnn_memory_helper", {"X": "after"}, {"Out": "y"}),
    ]
    names = {"ex_states": ["before"], "states": ["after"], "sub_block": Block(1)}
    loop = op("recurrent", {"inputs": "x", "initial_states": "first"}, {"outputs": "y"}, reverse=reverse, **names)
    inputs = {"x": Variable((-1, 2)), "first": Variable((2,))}
    predictor = load(inputs, loop, outputs=["y", "x"], blocks=legacy_files.block(1, 0, {}, step))
    order = slice(None, None, -1 if reverse else 1)
    want = ROWS[order].cumsum(0)[order] + ROWS[1]
    assert run(predictor, x=ROWS, first=ROWS[1]) == [(want.tolist(), []), (ROWS.tolist(), [])]


def einsum(load, equation, operands, is_open=False):
    operands = dict(zip("xuvw", operands))
    inputs = {name: Variable((-1,) * x.ndim if is_open else x.shape, x.dtype) for name, x in operands.items()}
    return run(load(inputs, op("einsum", {"Operands": list(inputs)}, {"Out": "y"}, equation=equation)), **operands)[0][
        0
    ]


@pytest.mark.parametrize("seed", range(40))
def test_einsum_agrees_with_numpy(load, seed):
    rng = np.random.default_rng(seed)
    sizes = dict(zip("abCd", rng.integers(1, 4, 4).tolist()))
    terms = ["".join(rng.choice(list(sizes), rng.integers(0, 4))) for _ in range(rng.integers(1, 5))]
    batches = [[(), (3,), (2, 1), (2, 3)][rng.integers(4)] for _ in terms]
    operands = [rng.standard_normal((*batch, *map(sizes.get, term))) for batch, term in zip(batches, terms)]
    output = "".join(label for label in rng.permutation(sorted(set("".join(terms)))) if rng.random() < 0.5)
    equation = ", ".join(f"...{term}" for term in terms) + (f"->{output}..." if seed % 3 else "")
    np.testing.assert_allclose(einsum(load, equation, operands, seed % 2), np.einsum(equation, *operands))


@pytest.mark.parametrize("equation", ["ij", "i,ij", "ij,ij->k", "ij,ij->ii", "i.j,ij", "ij,ij->i->j"])
def test_a_wrong_equation_is_refused(load, equation):
    with pytest.raises(ValueError, match="einsum"):
        einsum(load, equation, [ROWS, ROWS])


@pytest.mark.parametrize("equation", ["ij,jk", "ii,jk"])
def test_the_sizes_of_a_label_must_agree(load, equation):
    with pytest.raises(ValueError, match=r"\[5, 2\]"):
        einsum(load, equation, [ROWS, ROWS], is_open=True)


def test_the_state_of_dropout_is_not_looked_for_in_the_weights(tmp_path):
    layer = paddle.nn.Linear(2, 3)
    paddle.jit.save(layer, tmp_path / "model", [paddle.static.InputSpec([None, 2])])
    program = json.loads((tmp_path / "model.json").read_text())
    state = {"%": 1000, "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_ui8"}, [], "NCHW", [], 0]}}
    ops = program["program"]["regions"][0]["blocks"][0]["ops"]
    ops.insert(0, {"#": "p", "A": [0, 1, 1, "gru_0.dropout_state__non_persistable"], "O": state, "OA": [0, 1, 0]})
    (tmp_path / "model.json").write_text(json.dumps(program))
    x = paddle.to_tensor(ROWS)
    assert paddle.jit.load(tmp_path / "model")(x).tolist() == layer(x).tolist()
