"""What every stage of a cluster's plan may know, beside the stages before it."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from reconciler.model.desired import ScaleDown
from reconciler.model.plan import Allowance
from reconciler.model.policy import Policy
from reconciler.model.ray import RayAnswer
from reconciler.model.snapshot import Cluster, Role, Service, Snapshot
from reconciler.model.workers import Worker
from reconciler.plan.ray_view import RayView
from reconciler.rules.removal import TIME_FOR_A_LAST_DRAIN
from reconciler.rules.times import is_in_force


@dataclass(frozen=True)
class Circumstances:
    """The inputs that are the same for every stage of one cluster's plan."""

    snapshot: Snapshot
    role: Role
    cluster: Cluster
    policy: Policy
    now: datetime
    allowance: Allowance = field(default_factory=Allowance)
    answer: RayAnswer | None = None  # None until Ray has been asked

    @property
    def service(self) -> Service:
        return self.snapshot.service

    @property
    def workers(self) -> tuple[Worker, ...]:
        return self.snapshot.workers_of(self.cluster) or ()

    @property
    def has_successor(self) -> bool:
        """Whether a roll, begun or proposed, is going to replace this cluster."""
        return self.role is Role.ACTIVE and (len(self.service.named) == 2 or self.service.rolls_out)

    @property
    def mode(self) -> ScaleDown:
        """The scale-down mode. Until its time is over, a replacement is always `graceful`."""
        replacements = (self.policy.replacement, *self.cluster.replacements.values())
        if ends := [each.until for each in replacements if each and each.pods]:
            has_drain = any(group.marked for group in self.cluster.layout.groups)
            if is_in_force(max(ends), self.now - TIME_FOR_A_LAST_DRAIN * has_drain):
                return ScaleDown.GRACEFUL
        # When a spare is taken back, KubeRay must not take a busy worker in its place.
        if self.usual_mode is ScaleDown.ANY and self.cluster.replacements:
            return ScaleDown.IDLE_FIRST
        return self.usual_mode

    @property
    def usual_mode(self) -> ScaleDown:
        return self.service.settings.scale_down or self.policy.scale_down

    @cached_property
    def ray(self) -> RayView | None:
        """The workers as Ray sees them. None unless the mode is `graceful`."""
        asks_ray = self.mode is ScaleDown.GRACEFUL and self.policy.may_ask_ray
        written = self.cluster.last_writer.time if self.cluster.last_writer else None
        return RayView(self.workers, self.answer, self.now, written) if asks_ray else None
