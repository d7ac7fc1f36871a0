"""The PodDisruptionBudgets that keep evictions waiting: one for each group that has workers.

They must stand before a node is drained, since `kubectl drain` evicts long before the next run.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from reconciler.base.text import printable, quote
from reconciler.model.disruption import BudgetChange, DisruptionBudget, WantedBudget
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Cluster, Key, Snapshot
from reconciler.model.workers import Worker
from reconciler.plan.evacuation import evacuees, is_evacuated
from reconciler.rules.base import Json
from reconciler.rules.workers import CLUSTER_LABEL, GROUP_LABEL, KIND_LABEL

_INDEX_LABEL = "ray.io/worker-group-replica-index"  # from KubeRay 1.6
_OPERATORS: Mapping[str, Callable[[str | None, Sequence[str]], bool]] = {
    "In": lambda value, values: value in values,
    "NotIn": lambda value, values: value not in values,
    "Exists": lambda value, _values: value is not None,
    "DoesNotExist": lambda value, _values: value is None,
}


def wanted_budgets(
    snapshot: Snapshot, policy: Policy, others: Sequence[DisruptionBudget]
) -> tuple[list[WantedBudget], list[str]]:
    """With a warning for each group that it leaves to one of the namespace's `others`.

    A pod that two budgets select can never be evicted.
    """
    wanted, warnings = [], []
    for cluster, group, workers, let_go in _groups(snapshot, policy):
        if other := next((each for each in others if selects_any(each, workers)), None):
            warnings.append(_giving_way(other, f"group {quote(group)} of {cluster.name}"))
        elif (selector := _selector(cluster, group, let_go)) is not None:
            # Unlike a minAvailable that is never met, this sets off no alert of kube-prometheus.
            # Unlike one that is met, it also holds a draining worker, which is unready.
            spec = {"maxUnavailable": 0, "selector": selector}
            wanted.append(WantedBudget(_key(cluster, group), snapshot.service.key.name, spec))
    return wanted, warnings


def _giving_way(other: DisruptionBudget, group: str) -> str:
    namespace, name = other.key.namespace, printable(other.key.name)
    if other.installation is None:
        return (
            f"PodDisruptionBudget {name} selects workers of {group}, so it alone decides whether "
            "their eviction waits, and no timeout ends that. Leave them out of it."
        )
    return (
        f"Installation {quote(other.installation)} already has a budget for {group}. If it no "
        f"longer runs, nothing ends the wait: run `kubectl delete pdb {name} -n {namespace}`."
    )


def budget_changes(
    wanted: Sequence[WantedBudget], own: Sequence[DisruptionBudget], owner: str | None
) -> Iterator[BudgetChange]:
    """`own` are the installation's in one namespace. What lets pods go comes first."""
    olds, news = {each.key: each for each in own}, {each.key: each for each in wanted}
    for key, budget in (olds | news).items():
        old, new = olds.get(key), news.get(key)
        if not (old and new) or old.spec != new.spec or (owner and old.owners != (owner,)):
            yield BudgetChange(key, Key(key.namespace, budget.service), old, new)


def _groups(
    snapshot: Snapshot, policy: Policy
) -> Iterator[tuple[Cluster, str, list[Worker], list[Worker]]]:
    """Each with its workers, and those of them that are let go."""
    for _, cluster in snapshot.managed:
        if is_evacuated(snapshot, cluster, policy) and (
            found := evacuees(snapshot, cluster, policy)
        ):
            by_group = defaultdict(list)
            for worker in snapshot.workers_of(cluster) or ():
                by_group[worker.group].append(worker)
            for group, workers in by_group.items():
                yield cluster, group, workers, [w for w in found.let_go if w.group == group]


def _selector(cluster: Cluster, group: str, let_go: list[Worker]) -> Json | None:
    """None if no label tells those that are let go from the rest of their group."""
    labels = {CLUSTER_LABEL: cluster.name, GROUP_LABEL: group, KIND_LABEL: "worker"}
    indexes = {(worker.labels or {}).get(_INDEX_LABEL, "") for worker in let_go}
    if "" in indexes:
        return None
    left_out = {"key": _INDEX_LABEL, "operator": "NotIn", "values": sorted(indexes)}
    return {"matchLabels": labels} | ({"matchExpressions": [left_out]} if indexes else {})


def _key(cluster: Cluster, group: str) -> Key:
    readable = re.sub("[^a-z0-9]+", "-", f"raydrift-{cluster.name}-{group}".lower())
    distinct = hashlib.sha256(f"{cluster.name}/{group}".encode()).hexdigest()[:5]
    return Key(cluster.key.namespace, f"{readable}-{distinct}")


def selects_any(budget: DisruptionBudget, workers: Iterable[Worker]) -> bool:
    """An empty selector selects every pod, and an absent one none."""
    if (selector := budget.spec.get("selector")) is None:
        return False
    terms = [(key, "In", [value]) for key, value in (selector.get("matchLabels") or {}).items()]
    expressions = selector.get("matchExpressions") or ()
    terms += ((each["key"], each["operator"], each.get("values") or []) for each in expressions)
    return any(
        all(_OPERATORS[operator](labels.get(key), values) for key, operator, values in terms)
        for labels in (worker.labels or {} for worker in workers)
    )
