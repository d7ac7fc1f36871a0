"""Every patch of a cluster passes this gate, which owns the run-wide limits and the dry run."""

import threading
import time
from datetime import UTC, datetime

from reconciler.apply.json_patch import build_patch, missed_counts
from reconciler.errors import RaydriftError
from reconciler.kube.api import RefusedError
from reconciler.kube.resources import CLUSTERS
from reconciler.model.plan import ClusterPlan, Policy, ServicePlan
from reconciler.model.report import Patch
from reconciler.model.snapshot import Cluster, Service, Snapshot
from reconciler.plan.service import plan_service
from reconciler.read.decode import decode_cluster
from reconciler.read.fleet import Fleet

# All that the API server says of a failed `test`. Validation and admission give 422 too.
_FAILED_TEST = "the server rejected our request due to an error in our request"


class Gate:
    def __init__(self, fleet: Fleet, policy: Policy, *, dry_run: bool = False) -> None:
        self.dry_run = dry_run
        self._fleet = fleet
        self._policy = policy
        self._lock = threading.Lock()
        self._may_shrink: dict[str, bool] = {}  # by UID; False once the cluster has had its step

    def plan(self, snapshot: Snapshot) -> ServicePlan:
        now = datetime.now(UTC)
        plan = plan_service(snapshot, self._policy, now)
        denied = {
            c.cluster.name for c in plan.clusters if c.shrinks and not self._permit(c.cluster)
        }
        return plan_service(snapshot, self._policy, now, denied) if denied else plan

    def write(self, service: Service, plan: ClusterPlan, *, fresh: bool) -> Patch | None:
        """None if the cluster changed first: read it again and decide again."""
        doubts: list[None] = []
        try:
            reply = self._fleet.api.patch(
                CLUSTERS,
                plan.cluster.key,
                build_patch(plan, service.uid, self._policy, fresh=fresh),
                dry_run=self.dry_run,
                on_doubt=lambda: doubts.append(None),
            )
        except RaydriftError as error:
            in_doubt = bool(doubts) and not self.dry_run
            if in_doubt:
                self._spend(plan)
            return self._after_failure(plan, error, in_doubt=in_doubt)
        self._spend(plan)
        after = decode_cluster(reply)
        if missed := missed_counts(plan, after):
            return _failed(
                plan,
                after,
                f"The patch was changed on its way in ({'; '.join(missed[:6])}); look for a "
                "mutating webhook or admission policy on RayClusters.",
            )
        return Patch(plan, after, time.time())

    def _after_failure(
        self, plan: ClusterPlan, error: RaydriftError, *, in_doubt: bool
    ) -> Patch | None:
        if in_doubt:
            try:
                current = self._fleet.cluster(plan.cluster.key)
            except RaydriftError:
                return _failed(plan, plan.cluster, f"{error} The patch may have been applied.")
            if current and current.uid == plan.cluster.uid and not missed_counts(plan, current):
                return Patch(plan, current, time.time())  # only the reply was lost
        return None if _is_race(error) else _failed(plan, plan.cluster, str(error))

    def _permit(self, cluster: Cluster) -> bool:
        with self._lock:
            if len(self._may_shrink) < self._policy.max_shrinks:
                self._may_shrink.setdefault(cluster.uid, True)
            return self._may_shrink.get(cluster.uid, False)

    def _spend(self, plan: ClusterPlan) -> None:
        """A second step in one run would break --max-scale-down."""
        if plan.shrinks and self._policy.max_scale_down is not None:
            with self._lock:
                self._may_shrink[plan.cluster.uid] = False


def _is_race(error: RaydriftError) -> bool:
    if not isinstance(error, RefusedError):
        return False
    if error.status == 422:
        return error.detail == _FAILED_TEST
    return error.reason in {"Conflict", "NotFound"}


def _failed(plan: ClusterPlan, after: Cluster, cause: str) -> Patch:
    return Patch(plan, after, time.time(), f"RayCluster {plan.cluster.name}: {cause}")
