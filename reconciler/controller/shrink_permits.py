"""Hands out the permits of --max-shrinks, and takes back those that were not used."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

from reconciler.model.outcome import ServiceOutcome
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Key, Snapshot
from reconciler.plan.permits import Permits, in_permit_order, permits_used

_WINDOW_SECONDS = 60


class _Pool(NamedTuple):
    """A set of permits. Each installation has its own, unless --max-shrinks is given."""

    size: int
    installations: tuple[str, ...]


class Shrink(NamedTuple):
    time: float
    pool: _Pool
    cluster_uid: str
    lost: Counter[str]  # replicas, by group


class ShrinkPermits:
    """The permits of one pass. Under --wait, the shrinks of the last minute keep theirs."""

    def __init__(self, policy: Policy, earlier: Iterable[Shrink] = (), clock: float = 0) -> None:
        self._policy = policy
        self._earlier = [each for each in earlier if clock - each.time < _WINDOW_SECONDS]
        self._holders: defaultdict[_Pool, set[str]] = defaultdict(set)  # clusters, by UID
        self._waiting: defaultdict[_Pool, deque[str]] = defaultdict(deque)
        self._permits: dict[str, Counter[str]] = {}
        self._owners: dict[str, Key] = {}  # of each cluster that has lined up; it does so once
        for shrink in self._earlier:
            self._holders[shrink.pool].add(shrink.cluster_uid)
            self._permits.setdefault(shrink.cluster_uid, Counter()).update(shrink.lost)

    def permits_of(self, snapshot: Snapshot) -> Permits:
        uids = (cluster.uid for cluster in snapshot.clusters)
        return {uid: self._permits[uid] for uid in uids if uid in self._permits}

    def line_up(self, outcomes: Iterable[ServiceOutcome]) -> None:
        """Queues these services' clusters that need a permit, behind those already waiting."""
        pools, wanting = {}, []
        for outcome in outcomes:
            for cluster in (plan.cluster for plan in outcome.plan.clusters if plan.lacks_permit):
                if outcome.may_patch(cluster) and cluster.uid not in self._owners:
                    pools[cluster.uid], self._owners[cluster.uid] = self._pool(outcome), outcome.key
                    wanting.append(cluster)
        for cluster in in_permit_order(wanting):
            self._waiting[pools[cluster.uid]].append(cluster.uid)

    def hand_out(self) -> set[Key]:
        """Gives each free permit to the next in the queue. Returns the services that got one."""
        served = set()
        for pool, waiting in self._waiting.items():
            while waiting and len(self._holders[pool]) < pool.size:
                uid = waiting.popleft()
                self._holders[pool].add(uid)
                self._permits[uid] = Counter()
                served.add(self._owners[uid])
        return served

    def take_back(self, given: Permits, outcome: ServiceOutcome) -> None:
        """Frees the permits that a finished service was given and did not use."""
        kept = {*permits_used(outcome), *(shrink.cluster_uid for shrink in self._earlier)}
        for uid in given.keys() - kept:
            del self._permits[uid]
            for holders in self._holders.values():
                holders.discard(uid)

    def shrinks(self, outcomes: Iterable[ServiceOutcome], clock: float) -> list[Shrink]:
        """Returns the earlier shrinks and those of these outcomes, for the next pass to count."""
        return self._earlier + [
            Shrink(clock, self._pool(outcome), uid, lost)
            for outcome in outcomes
            for uid, lost in permits_used(outcome).items()
        ]

    def _pool(self, outcome: ServiceOutcome) -> _Pool:
        shared = "max_shrinks" in self._policy.given
        managers = () if shared else outcome.snapshot.service.installations
        return _Pool(self._policy.under(managers).max_shrinks, tuple(m.name for m in managers))
