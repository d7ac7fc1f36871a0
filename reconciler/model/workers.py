"""The worker pods that really exist."""

from collections.abc import Iterable
from dataclasses import dataclass

from reconciler.rules.workers import Phase, Worker

__all__ = ["Phase", "Worker", "WorkerTotals"]


@dataclass(frozen=True, slots=True)
class WorkerTotals:
    running: int
    ready: int
    pending: int

    @classmethod
    def of(cls, workers: Iterable[Worker]) -> "WorkerTotals":
        staying = [worker for worker in workers if not worker.ending]
        return cls(
            running=sum(worker.phase is Phase.RUNNING for worker in staying),
            ready=sum(worker.ready for worker in staying),
            pending=sum(worker.phase is Phase.PENDING for worker in staying),
        )
