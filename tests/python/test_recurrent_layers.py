"""Recurrent layers and cells, and decoding with them."""

import copy
import itertools

import numpy as np
import pytest
from scipy.special import log_softmax

import sampan as paddle
import sequence_reference as reference
from sampan import nn

KINDS = [nn.LSTM, nn.GRU, nn.SimpleRNN]


def normal(*shape, seed=0):
    return paddle.to_tensor(np.random.default_rng(seed).standard_normal(shape), "float32", stop_gradient=False)


def leaves(nest):
    return paddle.utils.flatten(nest)


def assert_close(found, expected, tolerance=1e-4):
    for a, b in zip(leaves(found), leaves(expected), strict=True):
        np.testing.assert_allclose(np.asarray(a), np.asarray(b), tolerance, tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_a_stack_follows_the_definition(kind):
    model, x, lengths = kind(3, 5, 2, "bidirect"), normal(4, 6, 3), [6, 1, 0, 4]
    weights = [p.numpy() for p in model.parameters()]
    first = reference.layer(model.mode, x.numpy().swapaxes(0, 1), weights[:8], lengths=lengths)
    second = reference.layer(model.mode, first[0], weights[8:], lengths=lengths)
    expected = [second[0].swapaxes(0, 1), *map(np.concatenate, zip(first[1:], second[1:]))]
    assert_close(model(x, None, paddle.to_tensor(lengths)), expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("batch, units, direction", [(1, 16, "forward"), (13, 71, "bidirect"), (7, 300, "forward")])
def test_the_fused_gradients_are_the_bodys(kind, batch, units, direction):
    model, x = kind(9, units, direction=direction, time_major=True), normal(4, batch, 9)
    states = [normal(model.num_directions, batch, units, seed=i) for i in range(model.state_components)]
    lengths = paddle.to_tensor((np.arange(batch) * 3 + 4) % 5)
    gradients = []
    for through_body in (False, True):
        loss = sum((y * normal(*y.shape).detach()).sum() for y in leaves(model(x, states, lengths)))
        gradients.append(paddle.grad(loss, [x, *states, *model.parameters()], create_graph=through_body))
    assert_close(*gradients, 1e-3)


@pytest.mark.parametrize("shape", [(0, 3, 2), (3, 0, 2)])
def test_empty_inputs_pass_the_states_through(shape):
    model, first = nn.GRU(2, 4), normal(1, shape[0], 4)
    outputs, last = model(normal(*shape), first)
    (outputs.sum() + last.sum()).backward()
    assert outputs.shape == [*shape[:2], 4]
    assert_close([last, first.grad, model.weight_hh_l0.grad], [first, np.ones(first.shape), np.zeros((12, 4))])


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.SimpleRNNCell])
@pytest.mark.parametrize("is_reverse", [False, True])
def test_a_hook_on_a_cell_sees_each_step_and_changes_nothing(kind, is_reverse):
    model, x, calls = nn.RNN(kind(3, 5), is_reverse), normal(2, 4, 3), []
    fused = model(x)
    model.cell.register_forward_pre_hook(lambda *_: calls.append(1))
    assert_close(model(x), fused)
    assert len(calls) == 4


def test_a_projection_narrows_the_hidden_state():
    model, x = nn.LSTM(3, 5, 2, "bidirect", proj_size=2), normal(4, 6, 3)
    outputs, (hidden, cell) = model(x, sequence_length=paddle.to_tensor([6, 2, 3, 1]))
    assert (outputs.shape, hidden.shape, cell.shape) == ([4, 6, 4], [4, 4, 2], [4, 4, 5])
    assert_close([state[:, 1:2] for state in (hidden, cell)], model(x[1:2, :2])[1])


def test_each_parameter_has_both_of_paddles_keys():
    model = nn.LSTM(3, 4, 2, "bidirect")
    state = model.state_dict()
    assert (len(state), len(model.parameters())) == (32, 16)
    assert state["bias_hh_l1_reverse"] is state["1.cell_bw.bias_hh"]
    assert state["weight_hh_l0"].name == model[0].cell_fw.full_name() + ".w_1"
    twin = copy.deepcopy(model)
    assert twin.weight_ih_l0 is twin[0].cell_fw.weight_ih is not model.weight_ih_l0


def test_dropout_acts_between_layers_in_training():
    model, x = nn.GRU(3, 4, 2, dropout=1.0), normal(2, 5, 3)
    assert_close(model(x)[0], model(x * 2)[0])
    assert not np.allclose(model.eval()(x)[0], model(x * 2)[0])


@pytest.mark.parametrize("kind", KINDS)
def test_an_export_takes_any_batch_and_length(kind, tmp_path):
    model, spec = kind(3, 4, 2, "bidirect"), paddle.static.InputSpec
    paddle.jit.save(model, tmp_path / "model", [spec([None, None, 3]), None, spec([None], "int64")])
    loaded = paddle.jit.load(tmp_path / "model")
    for x, lengths in [(normal(2, 5, 3), paddle.to_tensor([5, 2])), (normal(1, 9, 3), paddle.to_tensor([8]))]:
        assert_close(loaded(x, lengths), model(x, None, lengths))


def test_wrong_shapes_are_named():
    model = nn.LSTM(3, 4)
    with pytest.raises(ValueError, match=r"rnn: the input is \[5, 2, 7\]"):
        model(normal(2, 5, 7))
    with pytest.raises(ValueError, match="LSTM: initial_states"):
        model(normal(2, 5, 3), normal(1, 2, 4))
    with pytest.raises(ValueError, match="sequence_length"):
        model(normal(2, 5, 3), None, paddle.to_tensor([1]))


def test_initial_states_follow_a_nest_of_shapes():
    states = nn.RNNCellBase().get_initial_states(normal(5, 2), [[3], ([-1, 4, 1],)], ["int64", "float64"], 2)
    assert [(x.shape, x.dtype) for x in leaves(states)] == [([5, 3], paddle.int64), ([5, 4, 1], paddle.float64)]
    assert (states[1][0] == 2).all()


def test_a_wide_beam_finds_the_likeliest_sequences():
    moves = log_softmax(np.random.default_rng(3).standard_normal((3, 3)), 1)
    decoder = nn.BeamSearchDecoder(lambda ids, state: (paddle.to_tensor(moves, "float32")[ids], state), 0, 2, 9)
    tokens, states, lengths = nn.dynamic_decode(decoder, paddle.zeros([2, 1]), max_step_num=2, return_length=True)
    scores = {
        path: sum(moves[a, b] for a, b in itertools.pairwise((0, *path)) if a != 2)
        for path in itertools.product(range(3), repeat=3)
        if all(b == 2 for a, b in itertools.pairwise(path) if a == 2)
    }
    best = sorted(scores, key=scores.get, reverse=True)[:3]
    assert_close(states.log_probs[1, :3], np.array([scores[path] for path in best]))
    assert tuple(tokens[1, :, 0].tolist()) == best[0]
    assert lengths[1, 0] == min(sum(token != 2 for token in best[0]) + 1, 3)


def test_a_decoder_that_leaves_the_ends_to_its_driver():
    class Countdown(nn.decode.Decoder):
        def initialize(self, inits):
            return None, inits, inits < 0

        def step(self, time, inputs, states):
            return states + time * 0, states - 1, None, states == 1

    outputs, states = nn.dynamic_decode(Countdown(), paddle.to_tensor([3, 2]), impute_finished=True)
    assert (outputs.tolist(), states.tolist()) == ([[3, 2, 1], [2, 1, 1]], [1, 1])
