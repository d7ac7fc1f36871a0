"""Ends the wait of an eviction that is overdue, when the runs that should have done so have died.

It needs no service, spec or Pushgateway, so little that breaks a run can break it.
"""

from collections import defaultdict
from datetime import timedelta
from functools import partial

from reconciler.act.disruption import BudgetWriter
from reconciler.base.errors import RaydriftError
from reconciler.base.threads import side_by_side
from reconciler.kube.resources import PODS, Json
from reconciler.model.disruption import DisruptionBudget
from reconciler.model.snapshot import Key
from reconciler.model.workers import Worker
from reconciler.observe.decode_pods import WORKER_PODS, decode_worker
from reconciler.observe.disruption import list_budgets
from reconciler.observe.nodes import list_leaving
from reconciler.observe.scope import Scope
from reconciler.plan.disruption import selects_any
from reconciler.report.publish.logs import log_overdue_budget

_RUNS_GO_FIRST = timedelta(minutes=3)  # since they let only that worker go, and raise the alert


def delete_overdue_budgets(writer: BudgetWriter, scope: Scope, timeout: timedelta) -> list[str]:
    """Gives the failures, none of which stops it in another namespace."""
    api = writer.api
    leaving, latest = list_leaving(api), api.now() - timeout - _RUNS_GO_FIRST
    if not (overdue := {node for node, since in leaving.items() if since < latest}):
        return []
    find = partial(_holding, writer, overdue)
    found = side_by_side(
        find, scope.places, lambda _: None, api.deadline.within(api.deadline.remaining / 2)
    )
    budgets = {b.key: b for each in found.values() if isinstance(each, list) for b in each}

    def delete(key: Key) -> None:
        writer.delete(budgets[key])
        log_overdue_budget(key)

    deleted = side_by_side(delete, budgets, lambda key: key.namespace, api.deadline)
    return [
        str(each)
        for each in (*found.values(), *deleted.values())
        if isinstance(each, RaydriftError)
    ]


def _holding(writer: BudgetWriter, nodes: set[str], place: str | None) -> list[DisruptionBudget]:
    """The installation's budgets that select a worker on one of these nodes."""

    def if_there(raw: Json) -> tuple[Key, Worker] | None:
        return (
            decode_worker(raw, {}, with_labels=True)
            if raw["spec"].get("nodeName") in nodes
            else None
        )

    waiting: defaultdict[str, list[Worker]] = defaultdict(list)
    for cluster, worker in filter(None, writer.api.list_all(PODS, place, if_there, WORKER_PODS)):
        if not worker.ending:
            waiting[cluster.namespace].append(worker)
    return [
        budget
        for budget in (list_budgets(writer.api, place) if waiting else ())
        if budget.installation == writer.installation
        if selects_any(budget, waiting[budget.key.namespace])
    ]
