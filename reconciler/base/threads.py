"""Threads that tenants share, so that one tenant's slow work cannot hold up another's."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from reconciler.base.deadline import Deadline
from reconciler.base.errors import RaydriftError

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
_Job = tuple[Hashable, Callable[[], Any], Future[Any]]

_THREADS = 64
_THREADS_OF_A_TENANT = 12  # above the default of --max-shrinks, so hung heads never take them all


class TenantPool:
    """A pool that gives each tenant (usually a namespace) a share. The least busy goes next."""

    def __init__(self, share: int = _THREADS_OF_A_TENANT) -> None:
        self._share = share
        self._threads = ThreadPoolExecutor(_THREADS)
        self._lock = threading.Lock()
        self._waiting: dict[Hashable, deque[_Job]] = {}
        self._running = Counter[Hashable]()

    def submit(self, tenant: Hashable, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._waiting.setdefault(tenant, deque()).append((tenant, work, future))
            if self._running[tenant] < self._share:
                self._threads.submit(self._serve)
        return future

    def close(self) -> None:
        """Shuts the pool down, and drops the work that has not begun."""
        with self._lock:
            self._waiting.clear()
        self._threads.shutdown(wait=False)

    def _serve(self) -> None:
        while job := self._take():
            tenant, work, future = job
            try:
                future.set_result(work())
            except Exception as error:  # noqa: BLE001 - raised again by whoever waits
                future.set_exception(error)
            with self._lock:
                self._running[tenant] -= 1

    def _take(self) -> _Job | None:
        with self._lock:
            # Among this many, at least one has nothing running.
            tenant = min(
                islice(self._waiting, _THREADS), key=self._running.__getitem__, default=None
            )
            if not self._waiting or self._running[tenant] >= self._share:
                return None
            jobs = self._waiting.pop(tenant)
            if len(jobs) > 1:
                self._waiting[tenant] = jobs  # at the back of the line
            self._running[tenant] += 1
            return jobs.popleft()


def side_by_side(
    work: Callable[[K], T], keys: Iterable[K], tenant: Callable[[K], Hashable], deadline: Deadline
) -> dict[K, T | RaydriftError]:
    """Runs `work` for all keys in parallel, and returns each key's result or error.

    Work that outlasts the deadline gets an OutOfTimeError.
    """
    pool, results = TenantPool(), dict[K, T | RaydriftError]()
    try:
        futures = {key: pool.submit(tenant(key), partial(work, key)) for key in keys}
        for key, future in futures.items():
            try:
                results[key] = deadline.wait_for(future)
            except RaydriftError as error:
                results[key] = error
    finally:
        pool.close()
    return results
