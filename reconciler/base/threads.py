"""Threads that tenants share, so that one tenant's slow work cannot hold up another's."""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from reconciler.base.deadline import Deadline
from reconciler.base.errors import RaydriftError

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

_THREADS = 64
_THREADS_OF_A_TENANT = 12  # above the default of --max-shrinks, so hung heads never take them all


class TenantPool:
    """Each tenant, usually a namespace, has a queue of its own and a share of the threads."""

    def __init__(self, share: int = _THREADS_OF_A_TENANT) -> None:
        self._share = share
        self._threads = ThreadPoolExecutor(_THREADS)
        self._lock = threading.Lock()
        self._queues = defaultdict[Hashable, deque[tuple[Callable[[], Any], Future[Any]]]](deque)
        self._serving = Counter[Hashable]()

    def submit(self, tenant: Hashable, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._queues[tenant].append((work, future))
            if self._serving[tenant] < self._share:
                self._serving[tenant] += 1
                self._threads.submit(self._serve, tenant)
        return future

    def close(self) -> None:
        """Work that has not begun never will."""
        with self._lock:
            self._queues.clear()
        self._threads.shutdown(wait=False)

    def _serve(self, tenant: Hashable) -> None:
        while True:
            with self._lock:
                if not self._queues[tenant]:
                    self._serving[tenant] -= 1
                    return
                work, future = self._queues[tenant].popleft()
            try:
                future.set_result(work())
            except Exception as error:  # noqa: BLE001 - raised again by whoever waits
                future.set_exception(error)


def side_by_side(
    work: Callable[[K], T], keys: Iterable[K], tenant: Callable[[K], Hashable], deadline: Deadline
) -> dict[K, T | RaydriftError]:
    """Each key's result or failure. Work that outlasts the deadline has an OutOfTimeError."""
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
