"""Brings one service's clusters to its plan: confirm, patch, and go round again after a race."""

from collections.abc import Callable
from dataclasses import replace

from reconciler.apply.gate import Gate
from reconciler.errors import RaydriftError, explain
from reconciler.model.plan import ServicePlan
from reconciler.model.report import Patch, ServiceReport
from reconciler.model.snapshot import Service, Snapshot
from reconciler.read.fleet import Fleet

PatchListener = Callable[[Service, Patch], None]

ROUNDS = 12


class Mending:
    """`report` is true at every moment, so that a run can be cut short."""

    def __init__(
        self, snapshot: Snapshot, fleet: Fleet, gate: Gate, on_patch: PatchListener | None
    ) -> None:
        """Without `on_patch` nothing is written."""
        self._snapshot = snapshot
        self._fleet = fleet
        self._gate = gate
        self._on_patch = on_patch
        self._closed: set[str] = set()  # clusters that must not be patched again in this run
        self.gone = False  # deleted or unlabelled since it was listed
        self.report = ServiceReport(ServicePlan(snapshot.service), compared=False)

    def look(self) -> bool:
        """Plan from what was listed, with no request. True if `finish` has work to do."""
        if self._snapshot.lacks_configmap:
            return True
        try:
            return self._decide().moves and self._on_patch is not None
        except Exception as error:  # noqa: BLE001 - one service must not stop the rest
            self.fail(error)
            return False

    def finish(self) -> None:
        try:
            if self._snapshot.lacks_configmap:
                self._snapshot = self._fleet.with_configmap(self._snapshot)
                self._decide()
            if self._on_patch and self.report.plan.moves:
                self._converge(self._on_patch)
        except Exception as error:  # noqa: BLE001 - one service must not stop the rest
            self.fail(error)

    def fail(self, error: Exception) -> None:
        self.report = replace(self.report, error=explain(error))

    def _decide(self) -> ServicePlan:
        self.report = replace(self.report, plan=self._gate.plan(self._snapshot), compared=True)
        return self.report.plan

    def _converge(self, on_patch: PatchListener) -> None:
        for round_number in range(ROUNDS):
            fresh = round_number > 0
            if fresh:
                self._snapshot = self._fleet.with_clusters(self._snapshot)
            snapshot = self._fleet.refresh(self._snapshot)
            if snapshot is None:
                self.gone = True
                return
            self._snapshot = snapshot
            patched_before = len(self.report.patches)
            raced = self._write(self._decide(), on_patch, fresh=fresh)
            wrote = any(patch.changes for patch in self.report.patches[patched_before:])
            if not raced and not (wrote and self._overtaken()):
                return
        raise RaydriftError(
            f"Gave up after {ROUNDS} tries, because the counts kept changing; "
            "`raydrift diff` shows who else writes them."
        )

    def _write(self, plan: ServicePlan, on_patch: PatchListener, *, fresh: bool) -> bool:
        """True if a cluster changed under its patch."""
        raced = False
        for cluster in plan.clusters:
            if not cluster.moves or cluster.cluster.uid in self._closed:
                continue
            patch = self._gate.write(plan.service, cluster, fresh=fresh)
            if patch is None:
                raced = True
                continue
            if patch.error or self._gate.dry_run:
                self._closed.add(cluster.cluster.uid)
            self.report = replace(self.report, patches=(*self.report.patches, patch))
            on_patch(plan.service, patch)
        return raced

    def _overtaken(self) -> bool:
        """Whether the desired counts changed while the patch was on its way.

        If they went back to the live ones, a newer run wrote nothing, and no guard can notice.
        """
        if self._gate.dry_run:
            return False
        before, now = self._snapshot, self._fleet.refresh(self._snapshot)
        return now is not None and now.wishes != before.wishes
