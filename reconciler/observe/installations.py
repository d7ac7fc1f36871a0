"""Finds the installations whose policies a command obeys."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from reconciler.kube.api import Api
from reconciler.kube.rejections import RefusedError
from reconciler.kube.resources import CONFIGMAPS, Json
from reconciler.model.policy import Installation, in_charge
from reconciler.model.snapshot import Key
from reconciler.observe.cronjobs import suspended_among
from reconciler.observe.decode import decode_key
from reconciler.rules.annotations import DEFAULT_SELECTOR
from reconciler.rules.installations import POLICY_KEY, POLICY_LABEL, PUBLIC_NAMESPACE
from reconciler.spec.installation import cronjob_of, read_installation
from reconciler.spec.selector import matcher


@dataclass(frozen=True, slots=True)
class Coverage:
    """Installations, by the namespace that they cover. The key None stands for all of them."""

    installations: Mapping[str | None, list[Installation]] = field(default_factory=dict)

    def managers_of(self, service: Key, labels: Mapping[str, str]) -> tuple[Installation, ...]:
        found = self.installations
        here = (*found.get(service.namespace, ()), *found.get(None, ()))
        covering = [
            each
            for each in here
            if matcher(each.selector)(labels)
            if each.services is None or str(service) in each.services
        ]
        return in_charge(covering) if covering else ()

    @property
    def goes_beyond_the_label(self) -> bool:
        """Whether some selector may match a service that lacks the usual label."""
        every = (each for here in self.installations.values() for each in here)
        return any(DEFAULT_SELECTOR not in each.selector.split(",") for each in every)


@dataclass(frozen=True, slots=True)
class InstallationFinder:
    proposed: Mapping[Key, str] = field(default_factory=dict)  # policies that `diff -f` was given
    reads_cronjobs: bool = False  # to see which are suspended
    problems: set[str] = field(default_factory=set)  # why a policy could not be read
    _known: dict[str | None, Coverage] = field(default_factory=dict)
    _public: list[list[tuple[Key, str]]] = field(default_factory=list)  # once they have been read
    _suspended: dict[Key, bool] = field(default_factory=dict)  # by CronJob
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def forget(self) -> None:
        """Clears the cache, so that the policies are read again when they are next needed."""
        self._known.clear()
        self._public.clear()
        self._suspended.clear()

    def coverage(self, api: Api, namespace: str | None) -> Coverage:
        """Returns the installations that cover a namespace, from the cache if possible."""
        return self._known.get(namespace) or self._known.get(None) or self._read(api, namespace)

    def _read(self, api: Api, namespace: str | None) -> Coverage:
        """Reads the policies for a namespace.

        A lack of permission is only noted. Any other failure is raised, since limits might be
        missed.
        """
        texts = dict(self._list(api, namespace))
        if namespace not in {None, PUBLIC_NAMESPACE}:
            with self._lock:
                self._public[:] = self._public or [self._list(api, PUBLIC_NAMESPACE)]
                texts.update(*self._public)
        published: dict[Key, tuple[str | None, Installation]] = {}
        for key, text in sorted({**texts, **self.proposed}.items()):
            try:
                published[key] = read_installation(text, key.namespace)
            except (ValueError, RecursionError):
                self.problems.add(f"ConfigMap {key} is not as the chart writes it")
        suspended = self._suspended_cronjobs(
            api, [key for key, (_, each) in published.items() if each.scheduled and key in texts]
        )
        found: dict[str | None, list[Installation]] = {}
        for key, (covered, each) in published.items():
            found.setdefault(covered, []).append(replace(each, suspended=suspended.get(key)))
        self._known[namespace] = coverage = Coverage(found)
        return coverage

    def _suspended_cronjobs(self, api: Api, policies: list[Key]) -> dict[Key, Key]:
        """Gives the suspended CronJobs, by their policy's ConfigMap. Each is read only once."""
        if not self.reads_cronjobs:
            return {}
        cronjobs = {key: its for key in policies if (its := cronjob_of(key.name))}
        with self._lock:
            unread = set(cronjobs.values()).difference(self._suspended)
            suspended = suspended_among(api, unread)
            self._suspended.update({each: each in suspended for each in unread})
        return {key: its for key, its in cronjobs.items() if self._suspended.get(its)}

    def _list(self, api: Api, namespace: str | None) -> list[tuple[Key, str]]:
        def text(raw: Json) -> tuple[Key, str]:
            return decode_key(raw), (raw.get("data") or {}).get(POLICY_KEY, "")

        try:
            return api.list_all(CONFIGMAPS, namespace, text, POLICY_LABEL)
        except RefusedError as error:
            if error.status != 403:
                raise
        if namespace != PUBLIC_NAMESPACE:  # only a cluster-wide installation opens that one
            where = f"namespace {namespace}" if namespace else "all namespaces"
            self.problems.add(f"this account may not list ConfigMaps in {where}")
        return []
