"""Reads PodDisruptionBudgets."""

from reconciler.kube.api import Api
from reconciler.kube.resources import DISRUPTION_BUDGETS, Json
from reconciler.model.disruption import DisruptionBudget
from reconciler.observe.decode import decode_key
from reconciler.rules.annotations import PREFIX

BUDGET_LABEL = PREFIX + "evacuation"
INSTALLATION, SERVICE = PREFIX + "installation", PREFIX + "service"


def list_budgets(api: Api, namespace: str | None) -> list[DisruptionBudget]:
    return api.list_all(DISRUPTION_BUDGETS, namespace, decode_budget)


def decode_budget(raw: Json) -> DisruptionBudget:
    meta = raw["metadata"]
    is_ours = (meta.get("labels") or {}).get(BUDGET_LABEL) == "true"
    notes = (meta.get("annotations") or {}) if is_ours else {}
    return DisruptionBudget(
        decode_key(raw),
        meta["uid"],
        raw.get("spec") or {},
        installation=notes.get(INSTALLATION),
        service=notes.get(SERVICE, ""),
        owners=tuple(each["name"] for each in meta.get("ownerReferences") or ()),
    )
