"""Writes an installation's PodDisruptionBudgets."""

from dataclasses import dataclass, field

from reconciler.base.errors import RaydriftError
from reconciler.kube.api import Api
from reconciler.kube.rejections import RefusedError
from reconciler.kube.resources import CLUSTER_ROLES, DISRUPTION_BUDGETS, Json
from reconciler.model.disruption import BudgetChange, DisruptionBudget, WantedBudget
from reconciler.observe.disruption import BUDGET_LABEL, INSTALLATION, SERVICE


@dataclass(frozen=True, slots=True)
class BudgetWriter:
    api: Api
    installation: str
    # A ClusterRole, since that can own objects in any namespace. They go when Helm removes it.
    # `{namespace}` in its name stands for the budget's.
    owner: str | None = None
    _references: dict[str, Json] = field(default_factory=dict)  # to the owners read so far

    def owner_in(self, namespace: str) -> str | None:
        return self.owner and self.owner.replace("{namespace}", namespace)

    def carry_out(self, change: BudgetChange) -> bool:
        """False if another writer was faster. The next run looks again."""
        old, new = change.old, change.new
        try:
            if old and new:
                self._update(old, new)
            elif old:
                self.delete(old)
            elif new:
                self._create(new)
        except RefusedError as error:
            if error.reason not in {"AlreadyExists", "NotFound"}:
                raise
            return False
        return True

    def delete(self, budget: DisruptionBudget) -> None:
        self.api.delete(DISRUPTION_BUDGETS, budget.key, budget.uid)

    def _update(self, old: DisruptionBudget, new: WantedBudget) -> None:
        mark = "/metadata/annotations/" + INSTALLATION.replace("/", "~1")
        values: Json = {"/spec": new.spec, mark: self.installation}
        if owners := self._owners(new.key.namespace):
            values["/metadata/ownerReferences"] = owners
        operations: list[Json] = [{"op": "test", "path": "/metadata/uid", "value": old.uid}]
        operations += (
            {"op": "add", "path": path, "value": value} for path, value in values.items()
        )
        self.api.patch_once(DISRUPTION_BUDGETS, old.key, operations)

    def _create(self, wanted: WantedBudget) -> None:
        meta = {
            "name": wanted.key.name,
            "labels": {BUDGET_LABEL: "true"},
            "annotations": {INSTALLATION: self.installation, SERVICE: wanted.service},
            "ownerReferences": self._owners(wanted.key.namespace),
        }
        kind = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
        body = {**kind, "metadata": meta, "spec": wanted.spec}
        self.api.create(DISRUPTION_BUDGETS, wanted.key.namespace, body)

    def _owners(self, namespace: str) -> list[Json]:
        if not (name := self.owner_in(namespace)):
            return []
        if name not in self._references:
            if (role := self.api.get(CLUSTER_ROLES, None, name)) is None:
                raise RaydriftError(f"ClusterRole {name} has gone; upgrade the release again.")
            kind = {key: role[key] for key in ("apiVersion", "kind")}
            self._references[name] = kind | {"name": name, "uid": role["metadata"]["uid"]}
        return [self._references[name]]
