"""Brings an installation's PodDisruptionBudgets into line with a pass that has ended."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import filterfalse

from reconciler.act.disruption import BudgetWriter
from reconciler.base.errors import RaydriftError
from reconciler.base.threads import side_by_side
from reconciler.model.disruption import BudgetChange, DisruptionBudget, WantedBudget
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Key
from reconciler.observe.disruption import list_budgets
from reconciler.observe.scope import Scope
from reconciler.plan.disruption import budget_changes, wanted_budgets
from reconciler.plan.evacuation import is_evacuated
from reconciler.report.publish.logs import log_budget, log_budgets_left

_NO_PODS = "Not allowed to list pods; grant that verb on that resource with a Role."


@dataclass(frozen=True, slots=True)
class BudgetKeeper:
    """For one pass."""

    writer: BudgetWriter
    scope: Scope
    policy: Policy
    report: Report
    _failures: dict[Key, str] = field(default_factory=dict)  # by service
    _warnings: dict[Key, list[str]] = field(default_factory=dict)

    def keep(self) -> Report:
        """A service whose budgets are not as they should be has failed."""
        deadline, changes = self.writer.api.deadline, list(self._changes())
        results = side_by_side(self._write, changes, lambda each: each.key.namespace, deadline)
        self._failures.update(
            (each.service, str(error)) for each, error in results.items() if error
        )
        services = tuple(map(self._with_what_happened, self.report.services))
        gone = self._failures.keys() - {each.key for each in services}
        for message in {self._failures[key] for key in gone}:
            log_budgets_left(message)
        return replace(self.report, services=services)

    def _changes(self) -> Iterator[BudgetChange]:
        """None where something could not be read: such a budget is best left as it is."""
        api = self.writer.api
        places = [place for place in self.scope.places if place not in self.report.unread]
        budgets: defaultdict[str, dict[Key, DisruptionBudget]] = defaultdict(dict)
        unlisted: dict[str | None, str] = {}
        listed = side_by_side(partial(list_budgets, api), places, lambda _: None, api.deadline)
        for place, found in listed.items():
            if isinstance(found, RaydriftError):
                unlisted[place] = str(found)
                continue
            for budget in found:
                budgets[budget.key.namespace][budget.key] = budget
        services: defaultdict[str, list[ServiceOutcome]] = defaultdict(list)
        for service in self.report.services:
            services[service.key.namespace].append(service)
        for namespace in {*budgets, *services}:
            evacuated = [*filter(self._is_evacuated, services[namespace])]
            if why := unlisted.get(namespace) or unlisted.get(None) or self._unknown(evacuated):
                self._failures.update((each.key, why) for each in evacuated)
            else:
                yield from self._in(namespace, services[namespace], [*budgets[namespace].values()])

    def _unknown(self, services: Sequence[ServiceOutcome]) -> str | None:
        if any(each.snapshot.leaving is None for each in services):
            return self.report.node_failure or "The nodes were not read."
        if any(each.snapshot.workers is None for each in services):
            return min(self.report.pod_failures, default=_NO_PODS)
        return None

    def _in(
        self, namespace: str, services: Sequence[ServiceOutcome], budgets: list[DisruptionBudget]
    ) -> Iterator[BudgetChange]:
        owner, seen = self.writer.owner_in(namespace), {each.key.name for each in services}

        def is_own(budget: DisruptionBudget) -> bool:
            """A release takes over what a run by hand has left, which nothing else would end."""
            orphan = budget.installation is not None and not budget.owners
            taken_over = bool(owner) and orphan and budget.service in seen
            return budget.installation == self.writer.installation or taken_over

        own, others = [*filter(is_own, budgets)], [*filterfalse(is_own, budgets)]
        if self.scope.names:  # it knows nothing of the other services
            own = [each for each in own if self.scope.names_key(Key(namespace, each.service))]
        wanted: list[WantedBudget] = []
        for each in (service for service in services if not service.gone):
            its, self._warnings[each.key] = wanted_budgets(each.snapshot, self._of(each), others)
            wanted += its
        return budget_changes(wanted, own, owner)

    def _write(self, change: BudgetChange) -> None:
        if self.writer.carry_out(change):
            log_budget(change.done, change.key, owned=self.writer.owner is not None)

    def _with_what_happened(self, service: ServiceOutcome) -> ServiceOutcome:
        why, more = self._failures.get(service.key), self._warnings.get(service.key, ())
        error = why and f"Its PodDisruptionBudgets could not be kept up. {why}"
        plan = replace(service.plan, warnings=(*service.plan.warnings, *more))
        return replace(service, plan=plan, error=service.error or error)

    def _is_evacuated(self, service: ServiceOutcome) -> bool:
        snapshot, policy = service.snapshot, self._of(service)
        return any(is_evacuated(snapshot, cluster, policy) for _, cluster in snapshot.managed)

    def _of(self, service: ServiceOutcome) -> Policy:
        return self.policy.under(service.snapshot.service.installations)
