"""What each shipped health check must say about a RayService of generation 2."""

from dataclasses import dataclass

from tests.lab.recipes import DOCS

CHECKS = DOCS / "health-checks"
GENERATION = 2
MESSAGE = "What the run found."
HEALTHY, PROGRESSING, DEGRADED = "Healthy", "Progressing", "Degraded"
SERVING = "NonZeroServeEndpoints"


@dataclass(frozen=True)
class Case:
    argocd: str
    flux: str
    reason: str | None = None  # of WorkersInSync
    judged: int = GENERATION
    ready: str | None = SERVING  # the reason of KubeRay's own condition, which it has from 1.3
    taken: int = GENERATION  # the last generation that KubeRay got through
    application: str | None = "RUNNING"  # None if no cluster is active
    says: str = ""  # if Argo CD's message for Degraded is not that of WorkersInSync

    @property
    def status(self):
        conditions = []
        if self.ready is not None:
            conditions.append(_condition("Ready", self.ready == SERVING, self.ready, 1))
            conditions.append(_condition("UpgradeInProgress", False, "NoPendingCluster", 1))
        if self.reason:
            in_sync = self.reason == "InSync"
            conditions.append(_condition("WorkersInSync", in_sync, self.reason, self.judged))
        status = {"observedGeneration": self.taken}
        if self.application:
            applications = {"model": {"status": self.application}}
            active = {"rayClusterName": "c", "applicationStatuses": applications}
            status["activeServiceStatus"] = active
        return status | ({"conditions": conditions} if conditions else {})


def _condition(kind, status, reason, generation):
    return {
        "type": kind,
        "status": str(status),
        "reason": reason,
        "message": MESSAGE,
        "observedGeneration": generation,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }


def _down(ready, flux=DEGRADED, **more):
    return Case(ready=ready, argocd=DEGRADED, flux=flux, says=f"{ready}: {MESSAGE}", **more)


STARTING = {"ready": "Initializing", "application": None}

CASES = {
    "in sync": Case(reason="InSync", argocd=HEALTHY, flux=HEALTHY),
    "draining": Case(reason="Progressing", argocd=PROGRESSING, flux=PROGRESSING),
    "held": Case(reason="Held", argocd=DEGRADED, flux=DEGRADED),
    "misspelt": Case(reason="InvalidSpec", argocd=DEGRADED, flux=DEGRADED),
    "refused": Case(reason="PatchFailed", argocd=DEGRADED, flux=DEGRADED),
    "a later release's reason": Case(reason="Other", argocd=DEGRADED, flux=DEGRADED),
    "was in sync": Case(reason="InSync", judged=1, argocd=PROGRESSING, flux=PROGRESSING),
    "was held": Case(reason="Held", judged=1, argocd=PROGRESSING, flux=PROGRESSING),
    "not managed": Case(argocd=HEALTHY, flux=HEALTHY),
    "an old CRD": Case(ready=None, argocd=HEALTHY, flux=HEALTHY),
    # By itself Flux waits for Ready, and Argo CD does not. The checks keep that.
    "starting": Case(reason="InSync", **STARTING, argocd=HEALTHY, flux=PROGRESSING),
    "starting, not managed": Case(**STARTING, argocd=HEALTHY, flux=PROGRESSING),
    "starting, held": Case(reason="Held", **STARTING, argocd=DEGRADED, flux=DEGRADED),
    "starting after a correction": Case(
        ready="ValidationFailed", application=None, argocd=HEALTHY, flux=PROGRESSING
    ),
    "suspended": Case(reason="InSync", ready="SuspendComplete", argocd=HEALTHY, flux=PROGRESSING),
    "down": _down("ZeroServeEndpoints", reason="InSync"),
    "down, not managed": _down("ZeroServeEndpoints"),
    "given up": _down("InitializingTimeout", application=None),
    "a refused edit": _down("ValidationFailed", reason="InvalidSpec", taken=1, flux=PROGRESSING),
    "no replica left": Case(
        reason="InSync",
        application="UNHEALTHY",
        argocd=DEGRADED,
        flux=DEGRADED,
        says="Application model is UNHEALTHY.",
    ),
    "deploying": Case(reason="InSync", application="DEPLOYING", argocd=HEALTHY, flux=HEALTHY),
    "no replica left, and only a hook adds workers": Case(
        application="UNHEALTHY", argocd=HEALTHY, flux=HEALTHY
    ),
}
