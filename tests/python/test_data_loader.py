import multiprocessing
import os
import random
import select
import signal
import time

import numpy as np
import pytest

import sampan as paddle
from sampan.io import BatchSampler, DataLoader, Dataset, IterableDataset, get_worker_info

workers = pytest.mark.parametrize("num_workers", [0, 2])


class Computed(Dataset):
    def __init__(self, sample, count=7):
        self.sample, self.count = sample, count

    def __getitem__(self, index):
        return self.sample(index)

    def __len__(self):
        return self.count


class Uneven(IterableDataset):
    def __iter__(self):
        number = get_worker_info().id if get_worker_info() else 0
        return iter(range(10 * number, 12 * number + 3))


def lists(loader):
    return [batch.tolist() for batch in loader]


@pytest.fixture(autouse=True)
def no_worker_is_left():
    yield
    assert not multiprocessing.active_children()


@workers
def test_fields_are_stacked(num_workers):
    def sample(i):
        return np.full(2, i, "float32"), i, {"tensor": paddle.to_tensor([i]), "name": str(i), "score": i / 2}, None

    image, label, extra, nothing = next(iter(DataLoader(Computed(sample), batch_size=2, num_workers=num_workers)))
    assert (image.tolist(), image.dtype) == ([[0, 0], [1, 1]], paddle.float32)
    assert (label.tolist(), label.dtype) == ([0, 1], paddle.int64)
    assert (extra["tensor"].tolist(), extra["name"], extra["score"].dtype) == ([[0], [1]], ["0", "1"], paddle.float64)
    assert nothing == [None, None]


@workers
@pytest.mark.parametrize(
    ("options", "batches"),
    [
        ({"batch_size": 3}, [[0, 1, 2], [3, 4, 5], [6]]),
        ({"batch_size": 3, "drop_last": True, "prefetch_factor": 1}, [[0, 1, 2], [3, 4, 5]]),
        ({"batch_size": None}, list(range(7))),
        ({"batch_size": 4, "collate_fn": lambda batch: np.array(sum(batch))}, [6, 15]),
        ({"batch_sampler": BatchSampler(sampler=[5, 1, 2], batch_size=2)}, [[5, 1], [2]]),
    ],
)
def test_batching(num_workers, options, batches):
    loader = DataLoader(Computed(np.array), num_workers=num_workers, **options)
    assert lists(loader) == lists(loader()) == batches
    assert len(loader) == len(batches)


@workers
@pytest.mark.parametrize("batch_size", [1, None])
def test_shuffling_follows_numpys_seed(num_workers, batch_size):
    loader = DataLoader(Computed(np.array, 20), batch_size=batch_size, shuffle=True, num_workers=num_workers)
    np.random.seed(0)
    first, second = lists(loader), lists(loader)
    np.random.seed(0)
    assert lists(loader) == first != second
    assert sorted(np.ravel(first)) == list(range(20))


def test_a_slow_worker_does_not_change_the_order():
    slow = Computed(lambda i: time.sleep(0.01 * (i % 3 == 0)) or np.full(100_000, i), 12)
    assert [int(batch[0, -1]) for batch in DataLoader(slow, num_workers=3)] == list(range(12))


def test_deep_prefetching_does_not_deadlock():
    assert len(list(DataLoader(Computed(int, 1000), num_workers=1, prefetch_factor=1000))) == 1000


def test_streams_take_turns_until_each_ends():
    assert lists(list(DataLoader(Uneven(), batch_size=2))) == [[0, 1], [2]]
    assert lists(DataLoader(Uneven(), batch_size=2, drop_last=True)) == [[0, 1]]
    loader = DataLoader(Uneven(), batch_size=2, num_workers=2, persistent_workers=True)
    assert lists(loader) == lists(loader) == [[0, 1], [10, 11], [2], [12, 13], [14]]
    with pytest.raises(ValueError, match="IterableDataset"):
        len(loader)


def test_workers_draw_different_numbers_in_each_pass():
    draws = Computed(lambda _: np.array([random.random(), np.random.rand(), float(paddle.rand([]))]), 2)
    loader = DataLoader(draws, num_workers=2)
    assert len(np.unique(lists(loader) + lists(loader))) == 12


def test_worker_init_fn_sees_its_own_dataset():
    def initialize(number):
        get_worker_info().dataset.sample = lambda _: 10 * number + get_worker_info().num_workers

    assert lists(DataLoader(Computed(int, 2), num_workers=2, worker_init_fn=initialize)) == [[2], [12]]
    with pytest.raises(ZeroDivisionError):
        lists(DataLoader(Computed(int), num_workers=2, worker_init_fn=lambda number: 1 / number))


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_persist_only_if_asked(persistent):
    loader = DataLoader(Computed(lambda i: np.array([i, os.getpid()])), num_workers=2, persistent_workers=persistent)
    abandoned = next(iter(loader)).tolist()[0]
    assert len(multiprocessing.active_children()) == (2 if persistent else 0)
    whole = np.concatenate(lists(loader))
    assert whole[:, 0].tolist() == list(range(7))
    assert (whole[0, 1] == abandoned[1]) == persistent


class NeedsTwo(Exception):
    def __init__(self, one, two):
        super().__init__(f"{one} and {two}")


def throw(error):
    raise error


@pytest.mark.parametrize(
    ("mishap", "error", "message"),
    [
        (lambda: {}["label"], KeyError, r"(?s)worker 1 failed.*__getitem__"),
        (lambda: throw(NeedsTwo(1, 2)), RuntimeError, "NeedsTwo: 1 and 2"),
        (lambda: throw(StopIteration()), RuntimeError, "StopIteration"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), RuntimeError, "worker 1 .* signal 9"),
        (lambda: os._exit(3), RuntimeError, "worker 1 .* exited with 3"),
        (object, TypeError, "cannot batch samples of type object"),
    ],
)
def test_a_workers_mishap_is_raised_in_its_turn(mishap, error, message):
    batches = iter(DataLoader(Computed(lambda i: mishap() if i == 3 else i), num_workers=2))
    assert [int(next(batches)) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(error, match=message):
        next(batches)


def test_timeout_ends_a_stuck_worker():
    with pytest.raises(TimeoutError, match="worker 0"):
        list(DataLoader(Computed(lambda _: time.sleep(600)), num_workers=1, timeout=0.05))


def test_workers_end_when_their_parent_is_killed():
    watch, held = os.pipe()
    if (parent := os.fork()) == 0:
        try:
            batches = iter(DataLoader(Computed(int), num_workers=2))
            next(batches)
            os.write(held, b"!")
        finally:
            os.kill(os.getpid(), signal.SIGKILL)
    os.close(held)
    os.waitpid(parent, 0)
    with open(watch, "rb", buffering=0) as pipe:
        assert pipe.read(1) == b"!"
        assert select.select([pipe], [], [], 60)[0] and pipe.read(1) == b""


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (Computed(np.ones), {"batch_size": 2}, r"shapes \[\(0,\), \(1,\)\]"),
        (Computed(range), {"batch_size": 2}, r"\[0, 1\] fields"),
        (Computed(lambda i: {i: i}), {"batch_size": 2}, "lack the keys"),
        (Computed(int), {"batch_sampler": [[0]], "shuffle": True}, "batch_sampler"),
        (Computed(int), {"num_workers": -1}, "num_workers"),
        (Uneven(), {"shuffle": True}, "shuffle"),
    ],
)
def test_mistakes_are_named(dataset, options, message):
    with pytest.raises(ValueError, match=f"DataLoader: .*{message}"):
        list(DataLoader(dataset, **options))
