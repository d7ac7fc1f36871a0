"""Work runs on other threads, and its results are handled on this one."""

import queue
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from reconciler.base.deadline import Deadline
from reconciler.base.errors import OutOfTimeError
from reconciler.base.threads import TenantPool

T = TypeVar("T")


class Jobs:
    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline
        self._pool = TenantPool()
        self._too_late: OutOfTimeError | None = None
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._unfinished: dict[Future[Any], tuple[Callable[[Any], None], Callable[..., None]]] = {}

    def __bool__(self) -> bool:
        return bool(self._unfinished)

    def start(
        self,
        tenant: Hashable,
        work: Callable[[], T],
        then: Callable[[T], None],
        failed: Callable[[BaseException], None],
    ) -> None:
        if self._too_late:
            failed(self._too_late)
            return
        future = self._pool.submit(tenant, work)
        self._unfinished[future] = then, failed
        future.add_done_callback(lambda done: self._inbox.put(partial(self._finish, done)))

    def post(self, handle: Callable[[T], None], value: T) -> None:
        """Has the main thread call `handle` with the value. Other threads may call this."""
        self._inbox.put(partial(handle, value))

    def handle_next(self) -> None:
        """Handles the next result, if one comes soon. From the deadline on, every job fails."""
        try:
            if handle := self._deadline.next_from(self._inbox):
                handle()
        except OutOfTimeError as error:
            unfinished, self._unfinished, self._too_late = self._unfinished, {}, error
            for _, failed in unfinished.values():
                failed(error)

    def close(self) -> None:
        self._pool.close()

    def _finish(self, future: Future[Any]) -> None:
        then, failed = self._unfinished.pop(future)
        if error := future.exception():
            failed(error)
        else:
            then(future.result())
