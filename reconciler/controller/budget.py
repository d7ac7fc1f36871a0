"""What the passes of one `run --wait` have done, so that its limits hold for any minute."""

import math
from collections import Counter, defaultdict
from dataclasses import replace

from reconciler.model.outcome import Patch, Report, Result
from reconciler.model.plan import GroupPlan
from reconciler.model.snapshot import Key

_WINDOW_SECONDS = 60


class Ledger:
    def __init__(self) -> None:
        self._shrinks: list[tuple[float, Patch]] = []
        self._applied: defaultdict[Key, list[Patch]] = defaultdict(list)

    def add(self, report: Report, now: float) -> None:
        for service in report.services:
            self._applied[service.key] += service.applied
            self._shrinks += (
                (now, patch)
                for patch in service.patches
                if patch.plan.needs_permit and (patch.after or patch.result is Result.UNKNOWN)
            )

    def spent(self, now: float) -> dict[str, Counter[str]]:
        """By the UID of each cluster that has used a permit: the replicas that its groups lost."""
        lost: dict[str, Counter[str]] = {}
        for then, patch in self._shrinks:
            if now - then < _WINDOW_SECONDS:
                steps = {group.name: _taken(group) for group in patch.plan.groups}
                lost.setdefault(patch.plan.cluster.uid, Counter()).update(steps)
        return lost

    def with_earlier_patches(self, last: Report) -> Report:
        """The last pass's report, as that of the whole run."""
        services = []
        for service in last.services:
            earlier = (each for each in self._applied[service.key] if each not in service.patches)
            services.append(replace(service, patches=(*earlier, *service.patches)))
        return replace(last, services=tuple(services))


def _taken(group: GroupPlan) -> int:
    """The patch before a drain lowers no count, yet that is when the replicas are lost."""
    draining = len({drain.pod for drain in group.drains}) / max(1, group.live.pods_per_replica)
    return max(0, -group.replicas_gained(group.target), math.ceil(draining))
