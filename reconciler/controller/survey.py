"""Reads a whole scope. Each namespace and each ConfigMap can be slow, or fail, on its own."""

import random
from collections.abc import Callable
from functools import partial

from reconciler.base.errors import UsageError, explain
from reconciler.controller.jobs import Jobs
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.plan import ServicePlan
from reconciler.model.snapshot import Snapshot
from reconciler.observe.fleet import FleetReader, Listing
from reconciler.observe.scope import Scope


class Survey:
    def __init__(
        self,
        reader: FleetReader,
        scope: Scope,
        jobs: Jobs,
        found: Callable[[Snapshot], None],
    ) -> None:
        self.unread: dict[str | None, str] = {}  # why, by namespace
        self.without_spec: list[ServiceOutcome] = []
        self.pod_failures: set[str] = set()
        if reader.finder:
            reader.finder.forget()
        places = list(scope.places.items())
        self.reads_left = len(places)
        self._reader, self._jobs, self._found = reader, jobs, found
        # In random order, so that runs that run out of time do not all miss the same ones.
        for namespace, names in random.sample(places, len(places)):
            read = partial(reader.list_namespace, namespace, names)
            jobs.start(None, read, self._listed, partial(self._not_listed, namespace))

    def _listed(self, listing: Listing) -> None:
        self.reads_left += len(listing.lacking_spec) - 1
        self.pod_failures.update(filter(None, [listing.pod_failure]))
        for snapshot in listing.complete:
            self._found(snapshot)
        for snapshot in random.sample(listing.lacking_spec, len(listing.lacking_spec)):
            tenant = "specs of", snapshot.service.key.namespace
            read = partial(self._reader.with_spec, snapshot)
            self._jobs.start(tenant, read, self._got_spec, partial(self._got_no_spec, snapshot))

    def _not_listed(self, namespace: str | None, error: BaseException) -> None:
        if isinstance(error, UsageError):
            raise error
        self.reads_left -= 1
        self.unread[namespace] = explain(error)

    def _got_spec(self, snapshot: Snapshot) -> None:
        self.reads_left -= 1
        self._found(snapshot)

    def _got_no_spec(self, snapshot: Snapshot, error: BaseException) -> None:
        self.reads_left -= 1
        plan = ServicePlan(snapshot.service)
        self.without_spec.append(
            ServiceOutcome(snapshot, plan, error=explain(error), compared=False)
        )
