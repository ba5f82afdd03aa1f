"""`viterbi_decode` against trying every path."""

import itertools

import numpy as np
import pytest
from oracle import needs_paddle
from portable_models import differences, on_real_paddle, run_predictor, save_sample

import sampan as paddle


@pytest.mark.parametrize("has_ends", [False, True])
def test_the_best_path(has_ends):
    rng, lengths = np.random.default_rng(0), [3, 1, 4]
    potentials, moves = rng.normal(size=(3, 5, 4)), rng.normal(size=(4, 4))

    def score(emissions, path):
        ends = moves[-1, path[0]] + moves[-2, path[-1]]
        return emissions[range(len(path)), path].sum() + moves[path[:-1], path[1:]].sum() + has_ends * ends

    decoder = paddle.text.ViterbiDecoder(paddle.to_tensor(moves), has_ends)
    scores, paths = decoder(paddle.to_tensor(potentials), paddle.to_tensor(lengths))
    for emissions, length, found, path in zip(potentials, lengths, scores.tolist(), paths.tolist()):
        best, tags = max((score(emissions, tags), tags) for tags in itertools.product(range(4), repeat=length))
        assert found == pytest.approx(best) and path == [*tags, *[0] * (4 - length)]


def export(folder):
    rng = np.random.default_rng(1)
    inputs = [
        *(paddle.to_tensor(rng.normal(size=shape), "float32") for shape in ((3, 6, 4), (4, 4))),
        paddle.to_tensor([3, 1, 4]),
    ]
    save_sample(folder / "tags", inputs, paddle.text.viterbi_decode(*inputs))
    specs = [paddle.static.InputSpec(shape, x.dtype) for shape, x in zip(([None, None, 4], [4, 4], [None]), inputs)]
    paddle.jit.save(lambda x, moves, lengths: paddle.text.viterbi_decode(x, moves, lengths), folder / "tags", specs)
    return folder / "tags"


def test_an_export_decodes_the_same(tmp_path):
    assert differences(export(tmp_path), run_predictor) == []


@needs_paddle
def test_paddle_runs_the_export(tmp_path):
    export(tmp_path)
    assert on_real_paddle("check", tmp_path) == {}
