"""Threads that tenants share, so that one tenant's slow work cannot hold up another's."""

import itertools
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from reconciler.base.deadline import Deadline

T = TypeVar("T")
Tenant = str | None  # a namespace

_SLOW_SECONDS = 1.0
_THREADS_PER_PLACE = 4


class FairPool:
    """Runs `width` tasks at once. The tenant with the fewest running goes next.

    A task that is slow keeps its thread, but gives up its place. No tenant gets more than half
    of the threads.
    """

    def __init__(self, width: int) -> None:
        self._width = width
        self._most_threads = width * _THREADS_PER_PLACE
        self._threads = 0
        self._waiting: dict[Tenant, deque[tuple[Callable[[], Any], Future[Any]]]] = {}
        self._running: dict[Future[Any], tuple[Tenant, float]] = {}
        self._changed = threading.Condition()
        self._closed = False

    def submit(self, tenant: Tenant, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._changed:
            self._waiting.setdefault(tenant, deque()).append((work, future))
            if self._threads < self._most_threads:
                self._threads += 1
                threading.Thread(target=self._serve, daemon=True).start()
            self._changed.notify()
        return future

    def close(self) -> None:
        """Tasks that have not begun never will."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _serve(self) -> None:
        future = None
        while task := self._take(finished=future):
            work, future = task
            try:
                future.set_result(work())
            except Exception as error:  # noqa: BLE001 - raised again by whoever waits
                future.set_exception(error)

    def _take(self, finished: Future[Any] | None) -> tuple[Callable[[], Any], Future[Any]] | None:
        with self._changed:
            if finished:
                del self._running[finished]
            while not self._closed:
                now = time.monotonic()
                brisk = sum(now - began < _SLOW_SECONDS for _, began in self._running.values())
                if self._waiting and brisk < self._width:
                    running = Counter(tenant for tenant, _ in self._running.values())
                    # Among this many, at least one has nothing running.
                    first = itertools.islice(self._waiting, self._most_threads)
                    tenant = min(first, key=running.__getitem__)
                    if running[tenant] < self._most_threads // 2:
                        tasks = self._waiting.pop(tenant)
                        work, future = tasks.popleft()
                        if tasks:
                            self._waiting[tenant] = tasks  # at the back of the line
                        self._running[future] = tenant, now
                        return work, future
                self._changed.wait(_SLOW_SECONDS / 2)
        return None


def stream(
    tasks: Iterable[tuple[Tenant, Iterator[T]]], width: int, deadline: Deadline
) -> Iterator[T]:
    """Runs generators side by side, and hands what they yield to the calling thread.

    Raises OutOfTimeError if some have not ended by the deadline.
    """
    arrivals: queue.SimpleQueue[T | Future[None]] = queue.SimpleQueue()

    def drain(task: Iterator[T]) -> None:
        for value in task:
            arrivals.put(value)

    pool, unfinished = FairPool(width), 0
    try:
        for tenant, task in tasks:
            pool.submit(tenant, partial(drain, task)).add_done_callback(arrivals.put)
            unfinished += 1
        while unfinished:
            if isinstance(arrival := deadline.next_from(arrivals), Future):
                unfinished -= 1
                arrival.result()
            else:
                yield arrival
    finally:
        pool.close()
