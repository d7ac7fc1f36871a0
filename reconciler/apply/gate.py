"""Every patch of a cluster passes this gate, which owns the run-wide limits and the dry run."""

import threading
import time
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

from reconciler.apply.json_patch import build_patch, missed_counts
from reconciler.errors import RaydriftError
from reconciler.kube.api import RefusedError
from reconciler.kube.resources import CLUSTERS
from reconciler.model.plan import ClusterPlan, Policy, RunSoFar, ServicePlan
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
        self._permitted: set[str] = set()  # the clusters that count towards --max-shrinks, by UID
        self._so_far: dict[str, RunSoFar] = {}  # by UID

    def plan(self, snapshot: Snapshot) -> ServicePlan:
        now = datetime.now(UTC)
        so_far = {c.name: self._so_far.get(c.uid, RunSoFar()) for c in snapshot.clusters}
        plan = plan_service(snapshot, self._policy, now, so_far)
        denied = {
            each.cluster.name: replace(so_far[each.cluster.name], may_shrink=False)
            for each in plan.clusters
            if each.shrinks and not self._permit(each.cluster)
        }
        return plan_service(snapshot, self._policy, now, so_far | denied) if denied else plan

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
                self._remember(plan, certain=False)
            return self._after_failure(plan, error, in_doubt=in_doubt)
        self._remember(plan, certain=True)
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
                self._remember(plan, certain=True)  # only the reply was lost
                return Patch(plan, current, time.time())
        return None if _is_race(error) else _failed(plan, plan.cluster, str(error))

    def _permit(self, cluster: Cluster) -> bool:
        with self._lock:
            if len(self._permitted) < self._policy.max_shrinks:
                self._permitted.add(cluster.uid)
            return cluster.uid in self._permitted

    def _remember(self, plan: ClusterPlan, *, certain: bool) -> None:
        """A second step down in one run would break --max-scale-down, even after a doubtful one."""
        before = self._so_far.get(plan.cluster.uid, RunSoFar())
        added = Counter(before.added)
        added.update({g.name: g.replicas_gained(g.target) for g in plan.groups if certain})
        stepped = plan.shrinks and self._policy.max_scale_down is not None
        self._so_far[plan.cluster.uid] = RunSoFar(before.may_shrink and not stepped, +added)


def _is_race(error: RaydriftError) -> bool:
    if not isinstance(error, RefusedError):
        return False
    if error.status == 422:
        return error.detail == _FAILED_TEST
    return error.reason in {"Conflict", "NotFound"}


def _failed(plan: ClusterPlan, after: Cluster, cause: str) -> Patch:
    return Patch(plan, after, time.time(), f"RayCluster {plan.cluster.name}: {cause}")
