"""`viterbi_decode` against trying every path."""

import itertools

import numpy as np
import pytest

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
