"""The loader's side of its worker processes."""

from __future__ import annotations

import collections
import itertools
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

import numpy as np

from sampan.io.dataloader.channel import Channel
from sampan.io.dataloader.fetcher import Exhausted, Fetcher
from sampan.io.dataloader.worker import Failure, Restart, WorkerInfo, serve

__all__ = ["WorkerPool"]

_GRACE_SECONDS = 0.5
# Descriptors in flight count against the limit on open files, and a socket holds only a few hundred.
_MOST_REQUESTS = 128


class _Worker(NamedTuple):
    number: int
    process: BaseProcess
    channel: Channel


def _stop(workers: list[_Worker], owner: int) -> None:
    if os.getpid() != owner:
        return
    for worker in workers:
        worker.channel.hang_up()
    deadline = time.monotonic() + _GRACE_SECONDS
    for worker in workers:
        worker.process.join(max(0, deadline - time.monotonic()))
        worker.process.kill()
        worker.process.join()


def _death(worker: _Worker) -> RuntimeError:
    worker.process.join(_GRACE_SECONDS)
    status = worker.process.exitcode or 0
    cause = f"was ended by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exited with {status}"
    if status == -signal.SIGKILL:
        cause += ", as happens when memory runs out"
    return RuntimeError(f"DataLoader: worker {worker.number} (pid {worker.process.pid}) {cause}")


class WorkerPool:
    """Forked workers that take turns. They end with `close`, or when the pool is collected."""

    def __init__(self, fetcher: Fetcher, count: int, initialize: Callable[[int], Any] | None, timeout: float) -> None:
        self._timeout = timeout or None
        self._workers: list[_Worker] = []
        self._awaited: collections.deque[_Worker] = collections.deque()
        self.close = weakref.finalize(self, _stop, self._workers, os.getpid())
        seed = int(np.random.randint(sys.maxsize))
        for number in range(count):
            ours, theirs = Channel.pair()
            info = WorkerInfo(number, count, fetcher.dataset, seed)
            process = multiprocessing.get_context("fork").Process(
                target=serve, args=(theirs, fetcher, info, initialize, os.getpid()), daemon=True
            )
            process.start()
            theirs.close()
            self._workers.append(_Worker(number, process, ours))

    def batches(self, requests: Iterator[Any], prefetch: int) -> Iterator[Any]:
        """One pass, in the order of `requests`. A worker whose stream has ended drops out of the rotation."""
        while self._awaited:  # what an abandoned pass left
            self._receive(self._awaited.popleft())
        for worker in self._workers:
            worker.channel.send(Restart)
        for worker in self._workers * min(prefetch, max(1, _MOST_REQUESTS // len(self._workers))):
            self._request(worker, requests)
        while self._awaited:
            worker = self._awaited.popleft()
            batch = self._receive(worker)
            if batch is not Exhausted:
                self._request(worker, requests)
                yield batch

    def _request(self, worker: _Worker, requests: Iterator[Any]) -> None:
        for request in itertools.islice(requests, 1):
            worker.channel.send(request)
            self._awaited.append(worker)

    def _receive(self, worker: _Worker) -> Any:
        ready = multiprocessing.connection.wait([worker.channel.fileno(), worker.process.sentinel], self._timeout)
        if not ready:
            raise TimeoutError(f"DataLoader: worker {worker.number} gave no batch within timeout={self._timeout} s")
        if worker.channel.fileno() not in ready:
            raise _death(worker)
        try:
            answer = worker.channel.receive()
        except EOFError:
            raise _death(worker) from None
        if isinstance(answer, Failure):
            raise answer.exception()
        return answer
