"""What each shipped health check must say about a RayService of generation 2."""

from dataclasses import dataclass

from tests.lab.recipes import DOCS

CHECKS = DOCS / "health-checks"
GENERATION = 2
MESSAGE = "What the run found."
HEALTHY, PROGRESSING, DEGRADED = "Healthy", "Progressing", "Degraded"


@dataclass(frozen=True)
class Case:
    argocd: str
    flux: str
    reason: str | None = None  # of WorkersInSync
    judged: int = GENERATION
    ready: bool | None = True  # KubeRay's own condition, which it has from 1.3

    @property
    def status(self):
        conditions = []
        if self.ready is not None:
            conditions.append(_condition("Ready", self.ready, "Endpoints", GENERATION))
            conditions.append(_condition("UpgradeInProgress", False, "NoPendingCluster", 1))
        if self.reason:
            in_sync = self.reason == "InSync"
            conditions.append(_condition("WorkersInSync", in_sync, self.reason, self.judged))
        return {"observedGeneration": GENERATION} | (
            {"conditions": conditions} if conditions else {}
        )


def _condition(kind, status, reason, generation):
    return {
        "type": kind,
        "status": str(status),
        "reason": reason,
        "message": MESSAGE,
        "observedGeneration": generation,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }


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
    "starting": Case(reason="InSync", ready=False, argocd=HEALTHY, flux=PROGRESSING),
    "starting, not managed": Case(ready=False, argocd=HEALTHY, flux=PROGRESSING),
    "starting, held": Case(reason="Held", ready=False, argocd=DEGRADED, flux=DEGRADED),
}
