"""The alerts about a service, and which hold or finding raises each."""

from collections.abc import Mapping
from enum import StrEnum

from reconciler.model.plan import FindingKind, HoldReason


class Alert(StrEnum):
    """The names of the alerts, the worst first."""

    PERSISTENT = "RayDriftPersistent"
    FLAPPING = "RayDriftFlapping"
    SERVICE_REFUSED = "RayDriftServiceRefused"
    CRD_OUTDATED = "RayDriftCRDOutdated"
    SERVICE_FAILING = "RayDriftServiceFailing"
    INVALID_SPEC = "RayDriftInvalidSpec"
    QUOTA_EXCEEDED = "RayDriftQuotaExceeded"
    WORKERS_MISSING = "RayDriftWorkersMissing"
    SCALE_DOWN_AHEAD = "RayDriftScaleDownAhead"
    WORKERS_SURPLUS = "RayDriftWorkersSurplus"
    DANGLING_CLUSTER = "RayDriftDanglingCluster"
    GANG_STALE = "RayDriftGangStale"
    DRAIN_STUCK = "RayDriftDrainStuck"
    HELD_TOO_LONG = "RayDriftHeldTooLong"


# None means no alert, on purpose: say why.
ALERT_FOR: Mapping[HoldReason | FindingKind, Alert | None] = {
    HoldReason.UNMANAGED: None,  # no run sees such a service
    HoldReason.OBSERVE: None,  # leaving the drift is what was asked for
    HoldReason.PAUSED: Alert.HELD_TOO_LONG,
    HoldReason.SUSPENDED: Alert.HELD_TOO_LONG,
    HoldReason.KUEUE: Alert.HELD_TOO_LONG,
    HoldReason.MANAGED_ELSEWHERE: Alert.HELD_TOO_LONG,
    HoldReason.INCREMENTAL_UPGRADE: Alert.HELD_TOO_LONG,
    HoldReason.LEGACY_PENDING: Alert.HELD_TOO_LONG,
    HoldReason.RESHAPED: Alert.HELD_TOO_LONG,
    HoldReason.SCALE_DOWN_LIMIT: Alert.HELD_TOO_LONG,
    HoldReason.WORKER_LIMIT: Alert.HELD_TOO_LONG,
    HoldReason.WAITING_FOR_WORKERS: Alert.HELD_TOO_LONG,
    HoldReason.WORKERS_BUSY: Alert.HELD_TOO_LONG,
    HoldReason.REPLACING: Alert.HELD_TOO_LONG,
    HoldReason.DRAINING: Alert.DRAIN_STUCK,
    HoldReason.RAY_UNREACHABLE: Alert.SERVICE_FAILING,
    FindingKind.REVERTED: Alert.FLAPPING,
    FindingKind.UNKNOWN_GROUP: Alert.INVALID_SPEC,
    FindingKind.NOTHING_MANAGED: Alert.INVALID_SPEC,
    FindingKind.FOREIGN_CLUSTER: Alert.SERVICE_FAILING,
    FindingKind.DANGLING_CLUSTER: Alert.DANGLING_CLUSTER,
    FindingKind.CRD_OUTDATED: Alert.CRD_OUTDATED,
    FindingKind.WORKERS_MISSING: Alert.WORKERS_MISSING,
    FindingKind.WORKERS_SURPLUS: Alert.WORKERS_SURPLUS,
    FindingKind.SERVICE_REFUSED: Alert.SERVICE_REFUSED,
    FindingKind.QUOTA_EXCEEDED: Alert.QUOTA_EXCEEDED,
    FindingKind.GANG_STALE: Alert.GANG_STALE,
    # This is usual where the ConfigMap is the source. Its alert is off unless you ask for it.
    FindingKind.SERVICE_DISAGREES: None,
    FindingKind.HOSTS_MISMATCH: None,  # every roll that changes numOfHosts has this finding
    # This does harm only when a pod stays Pending, which raises workers-missing.
    FindingKind.UNAPPLIED_TOLERATIONS: None,
}
