"""Reads a whole scope. Each namespace and each ConfigMap can be slow, or fail, on its own."""

import queue
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from reconciler.base.errors import OutOfTimeError, RaydriftError, UsageError, explain
from reconciler.base.threads import FairPool, stream
from reconciler.model.snapshot import Key, Snapshot
from reconciler.observe.fleet import FleetReader

_NAMESPACES_AT_ONCE = 3
_CONFIGMAPS_AT_ONCE = 8


@dataclass(frozen=True, slots=True)
class Scope:
    namespaces: tuple[str | None, ...]  # None stands for all of them
    names: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Batch:
    snapshots: list[Snapshot] = field(default_factory=list)
    without_spec: list[tuple[Snapshot, str]] = field(default_factory=list)  # and why
    unread: dict[str | None, str] = field(default_factory=dict)  # why, by namespace
    pod_failures: set[str] = field(default_factory=set)
    last: bool = False

    def add_failure(self, subject: Snapshot | str | None, error: Exception) -> None:
        if isinstance(error, UsageError):
            raise error
        if isinstance(subject, Snapshot):
            self.without_spec.append((subject, explain(error)))
        else:
            self.unread[subject] = explain(error)


def survey(reader: FleetReader, scope: Scope, wait: float | None) -> Iterator[Batch]:
    """Everything in one batch, unless that takes more than `wait` seconds."""
    lists, gets = FairPool(_NAMESPACES_AT_ONCE), FairPool(_CONFIGMAPS_AT_ONCE)
    finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
    subjects: dict[Future[Any], Snapshot | str | None] = {}

    def expect(future: Future[Any], subject: Snapshot | str | None) -> None:
        subjects[future] = subject
        future.add_done_callback(finished.put)

    # In random order, so that runs that run out of time do not all miss the same ones.
    for name in random.sample(scope.namespaces, len(scope.namespaces)):
        expect(lists.submit(name, partial(reader.list_namespace, name, scope.names)), name)
    batch, due = Batch(), None if wait is None else time.monotonic() + wait
    try:
        while subjects:
            future = reader.api.deadline.next_from(finished, until=due if batch.snapshots else None)
            if future is None:
                yield batch
                batch = Batch()
                continue
            subject = subjects.pop(future)
            try:
                found = future.result()
            except Exception as error:  # noqa: BLE001 - one part must not stop the rest
                batch.add_failure(subject, error)
                continue
            if isinstance(found, Snapshot):
                batch.snapshots.append(found)
                continue
            batch.snapshots.extend(found.complete)
            batch.pod_failures.update(filter(None, [found.pod_failure]))
            for each in random.sample(found.lacking_spec, len(found.lacking_spec)):
                tenant = each.service.key.namespace
                expect(gets.submit(tenant, partial(reader.with_spec, each)), each)
    except OutOfTimeError as error:
        for subject in subjects.values():
            batch.add_failure(subject, error)
    finally:
        lists.close()
        gets.close()
    yield replace(batch, last=True)


def unchanged(reader: FleetReader, scope: Scope, snapshots: Sequence[Snapshot]) -> set[Key]:
    """The services that two lists a namespace prove to have the same desired counts as before."""

    def check(namespace: str | None) -> Iterator[list[Key]]:
        inside = [each for each in snapshots if namespace in {None, each.service.key.namespace}]
        try:
            yield reader.unchanged(namespace, inside) if inside else []
        except RaydriftError:
            return  # unproven, so each is read by itself

    same: set[Key] = set()
    checks = [(namespace, check(namespace)) for namespace in scope.namespaces]
    try:
        for keys in stream(checks, _NAMESPACES_AT_ONCE, reader.api.deadline):
            same.update(keys)
    except OutOfTimeError:
        pass
    return same


def not_managed(name: str, namespaces: Iterable[str | None], selector: str | None) -> str:
    where = ", ".join(f"namespace {each}" if each else "any namespace" for each in namespaces)
    if selector is None:
        return f"There is no RayService {name} in {where}; check the name and -n."
    return f"No RayService {name} in {where} matches {selector}; check the name, -n and its labels."
