"""The things that a run can do for a service. `plan/step.py` names one, and `act/` does it."""

from dataclasses import dataclass
from enum import Enum, auto

from reconciler.model.plan import ClusterPlan
from reconciler.model.ray import Drain
from reconciler.model.snapshot import Cluster


class Effect(Enum):
    """Whether a command only plans, makes a dry run, or writes."""

    PLAN = auto()  # it may ask Ray, and does nothing else
    DRY_RUN = auto()  # the API server checks each patch
    WRITE = auto()
    WRITE_IN_BULK = auto()  # the caller checks for newer specs afterwards, for all services at once


@dataclass(frozen=True, slots=True)
class AskRay:
    """Has the head drain these workers, if any, and say what every worker holds."""

    cluster: Cluster
    drains: tuple[Drain, ...] = ()


@dataclass(frozen=True, slots=True)
class ReadAgain:
    """Reads the service and its desired spec again, and its clusters and pods if asked."""

    clusters: bool
    workers: bool
    began: float  # on the monotonic clock
    fresh_for: float  # a patch may rest on it for this many seconds


@dataclass(frozen=True, slots=True)
class SendPatch:
    plan: ClusterPlan


@dataclass(frozen=True, slots=True)
class MarkPods(SendPatch):
    """Marks the pods that are about to be drained, and changes no count.

    It proves that the cluster is as planned and may be patched. The marks tell the next run about
    the drain, even if this run is killed.
    """


@dataclass(frozen=True, slots=True)
class Waited:
    """Says that the loop has waited after a failure, so everything must be read again."""


Step = AskRay | ReadAgain | SendPatch
LastStep = Step | Waited | None
