import numpy as np
import pytest

import sampan as paddle
from sampan import io


class Stream(io.IterableDataset):
    def __iter__(self):
        return iter([1, 2])


def samples(dataset):
    return [dataset[i] for i in range(len(dataset))]


def test_datasets_combine():
    assert samples(io.ConcatDataset([[1, 2], [], [3]])) == [1, 2, 3]
    assert io.ConcatDataset([[1, 2], [3]])[-2] == 2
    assert samples(io.ComposeDataset([[(1, 2), (3, 4)], [5, 6]])) == [(1, 2, 5), (3, 4, 6)]
    assert samples(io.Subset("abc", [2, 0])) == ["c", "a"]
    assert list(io.ChainDataset([Stream(), Stream()])) == [1, 2, 1, 2]
    rows = io.TensorDataset([paddle.to_tensor([[1, 2], [3, 4]]), paddle.to_tensor([5, 6])])
    assert [field.tolist() for field in rows[1]] == [[3, 4], 6]


@pytest.mark.parametrize("lengths", [[4, 3, 3], [0.33, 0.33, 0.34]])
def test_random_split_deals_out_every_sample(lengths):
    paddle.seed(1)
    parts = [samples(part) for part in io.random_split(range(10), lengths)]
    assert list(map(len, parts)) == [4, 3, 3]
    assert sorted(np.concatenate(parts)) == list(range(10))
    paddle.seed(1)
    assert [samples(part) for part in io.random_split(range(10), lengths)] == parts


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ({}, [2, 0, 1, 3, 4]),
        ({"num_samples": 3}, [2, 0, 1]),
        ({"replacement": True, "num_samples": 7}, [4, 0, 3, 3, 3, 1, 3]),
        ({"generator": [4, 3, 2, 1, 0, 0]}, [4, 3, 2, 1, 0]),
    ],
)
def test_random_sampler_has_paddles_order(options, order):
    np.random.seed(0)
    sampler = io.RandomSampler(range(5), **options)
    assert list(sampler) == order and len(sampler) == len(order)


def test_other_samplers():
    assert sorted(io.WeightedRandomSampler([1, 0, 5, 2], 3, replacement=False)) == [0, 2, 3]
    assert list(io.WeightedRandomSampler(paddle.to_tensor([[1.0, 0], [0, 1]]), 2)) == [0, 0, 1, 1]
    assert sorted(io.SubsetRandomSampler([7, 3, 9])) == [3, 7, 9]
    assert list(io.BatchSampler(range(5), batch_size=2)) == [[0, 1], [2, 3], [4]]
    assert list(io.BatchSampler(sampler=[4, 2, 0], batch_size=2, drop_last=True)) == [[4, 2]]


@pytest.mark.parametrize(
    ("count", "batch_size", "shuffle", "shares"),
    [
        (11, 4, False, [[[0, 1, 2, 3], [8, 9]], [[4, 5, 6, 7], [10, 0]]]),
        (10, 2, True, [[[6, 1], [1, 7]], [[4, 0], [9, 3]], [[2, 8], [0, 5]]]),
        (2, 2, False, [[[0]], [[1]], [[0]], [[1]], [[0]]]),
    ],
)
def test_distributed_sampler_has_paddles_shares(count, batch_size, shuffle, shares):
    for rank, share in enumerate(shares):
        sampler = io.DistributedBatchSampler(range(count), batch_size, len(shares), rank, shuffle)
        assert list(sampler) == share and len(sampler) == len(share)


def test_distributed_sampler_follows_the_launcher_and_the_epoch(monkeypatch):
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "2")
    monkeypatch.setenv("PADDLE_TRAINER_ID", "1")
    assert list(io.DistributedBatchSampler(range(6), 2, drop_last=True)) == [[2, 3]]
    sampler = io.DistributedBatchSampler(range(20), 4, shuffle=True)
    first = list(sampler)
    assert list(sampler) != first
    sampler.set_epoch(0)
    assert list(sampler) == first


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: io.ConcatDataset([[1]])[1], IndexError, "index 1"),
        (lambda: io.ConcatDataset([Stream()]), TypeError, "IterableDataset"),
        (lambda: io.ComposeDataset([[1], [1, 2]]), ValueError, r"\[1, 2\]"),
        (lambda: io.random_split(range(5), [2, 2]), ValueError, "add up"),
        (lambda: io.RandomSampler(range(2), num_samples=3), ValueError, "without replacement"),
        (lambda: io.WeightedRandomSampler([1, -1], 1), ValueError, "not negative"),
        (lambda: io.WeightedRandomSampler([1, 0], 2, False), ValueError, "at least 2"),
        (lambda: io.BatchSampler(range(2), batch_size=0), ValueError, "batch_size"),
        (lambda: io.BatchSampler(sampler=[0], shuffle=True), ValueError, "shuffle"),
        (lambda: io.DistributedBatchSampler(range(2), 1, 2, 2), ValueError, "rank 2"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
