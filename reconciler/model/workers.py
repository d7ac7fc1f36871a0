"""The worker pods that really exist."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto


class Phase(Enum):
    PENDING = auto()
    CRASHING = auto()  # Kubernetes calls it Running, but its Ray keeps stopping
    RUNNING = auto()
    ENDED = auto()


@dataclass(frozen=True, slots=True)
class Worker:
    name: str
    group: str
    created: datetime
    phase: Phase = Phase.RUNNING
    ready: bool = False  # Ready only while it has a Serve proxy, so an idle worker is unready
    gone_by: datetime | None = None  # set once it is being deleted
    replica: str | None = None  # shared by the hosts of one replica, where a label says so
    gang: bool = False  # in a PodGroup that keeps its first size
    started: datetime | None = None  # when its Ray container started, if that is running
    starting: bool = False  # its containers are being started, and Ray may run before that shows

    @property
    def ending(self) -> bool:
        return self.gone_by is not None or self.phase is Phase.ENDED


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
