"""guardrails.keepCounts in the real API server. The writes are those that KubeRay would send."""

import json
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pytest

from reconciler.model.replacement import Replacement
from reconciler.model.temporary import Owed
from reconciler.observe.decode import decode_cluster
from reconciler.rules.selector import read_selector
from reconciler.spec.owed import OWED, write_owed
from tests.chart.hook_cases import AUTOSCALING, INCREMENTAL, names_of
from tests.chart.rule_cases import LABELS, MARKED, OTHER_SHAPES, OVERRIDES, SELECTORS, override
from tests.lab.guardrails import (
    GROUP_COUNT,
    VERSION,
    release,
    rewritten,
    rolled,
    wait_until_counts_are_kept,
)
from tests.lab.helm import CHART
from tests.lab.namespace import ENABLED, FIELDS, Namespace, cluster_spec, worker_group

KEEP = {"guardrails": {"keepCounts": True}}
LIVE, OWN = (8, 2, 9), (1, 1, 1)
NEWER = {VERSION: "v9.0.0"}
OWN_SOURCE = {"raydrift.io/source": "rayservice"}
API = "admissionregistration.k8s.io"


@dataclass
class Case:
    """The counts of `gpu` after a rewrite and in a roll. Its cluster has LIVE, its service OWN."""

    rewrite: tuple = LIVE
    roll: tuple = LIVE
    live: tuple = LIVE
    labels: dict = field(default_factory=lambda: ENABLED)
    annotations: dict = field(default_factory=dict)
    service_spec: dict = field(default_factory=dict)
    old_spec: dict = field(default_factory=dict)
    new_spec: dict = field(default_factory=dict)
    new_group: dict = field(default_factory=dict)
    active: str = "active"
    needs: tuple = ()

    def config(self):
        """The groups are in another order than in the cluster, with a new one among them."""
        groups = [worker_group("gpu", OWN, **self.new_group), worker_group("new", (3, 3, 3))]
        return cluster_spec([*groups, worker_group("cpu", OWN)], **self.new_spec)

    def create(self, ns, name):
        meta = {"labels": self.labels, "annotations": self.annotations}
        service = ns.service(name, self.config(), spec=self.service_spec, **meta)
        for cluster, counts in (("old", (5, 5, 5)), ("active", self.live), ("zombie", (6, 6, 6))):
            spec = cluster_spec({"cpu": OWN, "gpu": counts}, **self.old_spec)
            ns.cluster(f"{name}-{cluster}", service, spec, labels=self.labels)
        ns.name_clusters(name, active=self.active and f"{name}-{self.active}")


def left_alone(**more):
    return Case(OWN, OWN, **more)


CASES = {
    "managed": Case(),
    "parked": Case((0, 0, 0), (0, 0, 0), live=(0, 0, 0)),
    "unbounded": Case(*[(2, 0, 2**31 - 1)] * 3),
    "new-image": Case(new_group={"rayStartParams": {"verbose": "true"}}),
    "autoscaled": Case(roll=(1, 2, 9), old_spec=AUTOSCALING, new_spec=AUTOSCALING),
    "no-active-cluster": Case(roll=OWN, active=""),
    "own-source": Case(roll=OWN, annotations=OWN_SOURCE),
    "incremental": Case(
        roll=OWN,
        service_spec=INCREMENTAL,
        needs=["RayService.spec.upgradeStrategy.clusterUpgradeOptions"],
    ),
    "pending-of-incremental": left_alone(
        service_spec=INCREMENTAL,
        active="old",
        needs=["RayService.spec.upgradeStrategy.clusterUpgradeOptions"],
    ),
    **{
        name: (Case if it.managed else left_alone)(
            annotations=it.annotations, labels=ENABLED | it.labels
        )
        for name, it in MARKED.items()
    },
    **{
        f"own-source-{name}": Case(
            roll=LIVE if it.in_force else OWN, annotations=OWN_SOURCE | override("gpu", 8, it.until)
        )
        for name, it in OVERRIDES.items()
    },
    "unlabelled": left_alone(labels={}),
    "autoscaling-turned-on": left_alone(new_spec=AUTOSCALING),
    "bounds-reversed": left_alone(live=(8, 9, 2)),
    **{
        f"other-{name}": left_alone(new_group=shape.group, needs=shape.needs)
        for name, shape in OTHER_SHAPES.items()
    },
}


def counts(cluster):
    groups = cluster["spec"]["workerGroupSpecs"]
    return {group["groupName"]: tuple(group[field] for field in FIELDS) for group in groups}


@pytest.fixture(scope="module")
def guarded(plane, tmp_path_factory):
    ns = Namespace(plane, f"test-{secrets.token_hex(4)}")
    for name, case in CASES.items():
        case.create(ns, name)
    with release(ns, tmp_path_factory.mktemp("helm"), KEEP):
        wait_until_counts_are_kept(ns)
        yield ns
    plane.request("DELETE", ns.path("RayService"))


@pytest.mark.parametrize("name", names_of(CASES))
def test_the_counts_after_a_rewrite_and_in_a_roll(guarded, name):
    case, others = CASES[name], {"new": (3, 3, 3), "cpu": OWN}
    for annotations in (NEWER, {GROUP_COUNT: "3"}):
        after = rewritten(guarded, f"{name}-active", case.config(), annotations)
        assert counts(after) == others | {"gpu": case.rewrite}
    assert counts(rolled(guarded, name, case.config(), NEWER)) == others | {"gpu": case.roll}


def test_a_new_cluster_says_where_its_counts_came_from(guarded):
    new = rolled(guarded, "managed", Case().config(), NEWER)
    assert new["metadata"]["annotations"]["raydrift.io/counts-from"] == "managed-active"
    cluster = decode_cluster(new)
    assert cluster.counts_from == "managed-active"
    assert "gpu" in cluster.copied_groups
    reshaped = rolled(guarded, "other-gpus", CASES["other-gpus"].config(), NEWER)
    assert "gpu" not in decode_cluster(reshaped).copied_groups


def test_what_overrides_and_spares_owe_goes_with_the_counts_that_are_copied(guarded):
    owed = Owed(datetime(2030, 1, 1, tzinfo=UTC), {"replicas": 1}, {"replicas": 8})
    spare = Replacement(frozenset(["old"]), owed.until, added={"maxReplicas": 1})
    for name, copied in (("parked", ["cpu", "gpu"]), ("other-nodeselector", ["cpu"])):
        record = {OWED: write_owed({"cpu": owed, "gpu": owed, "gone": owed}, {"cpu": spare})}
        guarded.patch("RayCluster", f"{name}-active", {"metadata": {"annotations": record}})
        rewrite = rewritten(guarded, f"{name}-active", CASES[name].config(), NEWER | {OWED: ""})
        assert decode_cluster(rewrite).owed == dict.fromkeys(copied, owed)
        wait_until_counts_are_kept(guarded)
        roll = rolled(guarded, name, CASES[name].config(), NEWER)
        assert decode_cluster(roll).owed == dict.fromkeys(copied, owed)
        for cluster in (rewrite, roll):
            assert decode_cluster(cluster).replacements == {"cpu": spare}


def test_a_roll_by_kuberay_before_1_2_is_left_alone(guarded):
    assert counts(rolled(guarded, "managed", Case().config(), {GROUP_COUNT: "3"}))["gpu"] == OWN


def test_hand_edits_and_the_autoscaler_are_left_alone(guarded):
    cluster = "autoscaled-active?dryRun=All"
    step = {"op": "replace", "path": "/spec/workerGroupSpecs/1/replicas", "value": 3}
    assert counts(guarded.patch("RayCluster", cluster, [step]))["gpu"] == (3, 2, 9)
    strip = {"op": "remove", "path": "/metadata/annotations"}
    assert counts(guarded.patch("RayCluster", cluster, [step, strip]))["gpu"] == (3, 2, 9)
    assert counts(rewritten(guarded, "managed-active", Case().config(), {"a": "b"}))["gpu"] == OWN


def test_a_rewrite_keeps_the_names_of_workers_that_are_to_go(guarded):
    names = {"workersToDelete": ["idle-one"]}
    step = {"op": "add", "path": "/spec/workerGroupSpecs/1/scaleStrategy", "value": names}
    guarded.patch("RayCluster", "new-image-active", [step])
    groups = rewritten(guarded, "new-image-active", Case().config(), NEWER)["spec"]
    assert groups["workerGroupSpecs"][0]["scaleStrategy"] == names
    new = rolled(guarded, "new-image", Case().config(), NEWER)
    assert "idle-one" not in json.dumps(new)


def test_a_namespace_out_of_scope_is_left_alone(guarded, ns):
    Case().create(ns, "llm")
    wait_until_counts_are_kept(guarded)
    assert counts(rewritten(ns, "llm-active", Case().config(), NEWER))["gpu"] == OWN
    assert counts(rolled(ns, "llm", Case().config(), NEWER))["gpu"] == OWN


@pytest.mark.parametrize("helm_version", ["helm4"])
@pytest.mark.parametrize(("selector", "matches"), SELECTORS.items())
def test_the_policies_select_what_the_rule_does(helm, selector, matches):
    def holds(term):
        found = (
            LABELS.get(term["key"]) in term["values"] if "values" in term else term["key"] in LABELS
        )
        return found == (term["operator"] in {"In", "Exists"})

    flags = [f"--api-versions={API}/v1/MutatingAdmissionPolicy"]
    binding, _ = helm.render(KEEP | {"selector": selector}, flags=flags)[
        "MutatingAdmissionPolicyBinding"
    ]
    terms = binding["spec"]["matchResources"]["objectSelector"]["matchExpressions"]
    assert all(map(holds, terms)) == read_selector(selector)(LABELS) == matches


def test_the_chart_takes_the_newest_api_or_says_that_there_is_none(helm):
    refusal = helm("template", "demo", CHART, values=KEEP, status=1).stderr
    assert "needs MutatingAdmissionPolicy, which this cluster does not serve" in refusal
    flags = [f"--api-versions={API}/{v}/MutatingAdmissionPolicy" for v in ("v1", "v1beta1")]
    policies = helm.render(KEEP, flags=flags)["MutatingAdmissionPolicy"]
    assert {(p["apiVersion"], p["spec"]["failurePolicy"]) for p in policies} == {
        (f"{API}/v1", "Ignore")
    }


@pytest.mark.parametrize("value", ["observe", "dryRun"])
def test_a_release_that_patches_nothing_keeps_nothing(helm, value):
    assert "MutatingAdmissionPolicy" not in helm.render(KEEP | {value: True})
