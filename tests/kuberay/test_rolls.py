"""`diff -f` foresees a roll exactly when the real operator makes one.

`ROLL_SEED` and `ROLL_ROUNDS` change the seeded edits and their number.
"""

import copy
import json
import os
import random
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import pytest

from reconciler.observe.kuberay.hashing import HASH_ANNOTATION, digest, hashed
from reconciler.observe.kuberay.structs import Structs, round_trip, version_of
from tests.lab import edits
from tests.lab.crds import load_crds, schema_at
from tests.lab.kuberay import crd_folder
from tests.lab.namespace import ENABLED, cluster_spec, worker_group
from tests.lab.process import wait_until
from tests.lab.story import VERSION

pytestmark = [pytest.mark.operator, pytest.mark.usefixtures("running_operator")]

SEED, ROUNDS = os.environ.get("ROLL_SEED", "0"), int(os.environ.get("ROLL_ROUNDS", "2"))
READ_ONLY = {
    "rayservices.ray.io": ["list"],
    "rayclusters.ray.io": ["list", "get"],
    "configmaps": ["list", "get"],
}
CONFIG = ("rayClusterConfig",)
HEAD, GROUP = (*CONFIG, "headGroupSpec"), (*CONFIG, "workerGroupSpecs", 0)
POD = (*GROUP, "template", "spec")
RAY, HEAD_POD = (*POD, "containers", 0), (*HEAD, "template", "spec")
LIMITS, STRATEGY = (*RAY, "resources", "limits"), ("upgradeStrategy",)
ABSENT = object()


def spec_with(changes):
    """Its group has no pods, so the template need not make a valid one."""
    spec = {"serveConfigV2": "applications: []", "rayClusterConfig": cluster_spec({"g": (0, 0, 1)})}
    for (*path, key), value in changes.items():
        holder = spec
        for step in path:
            holder = holder[step]
        if value is ABSENT:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(value)
    return spec


class Fleet:
    """Services that are applied together. Those in `server_side` are applied that way."""

    def __init__(self, ns, raydrift, specs, server_side=()):
        self.ns, self.raydrift, self.server_side, self.marks = ns, raydrift, set(server_side), 0
        ns.plane.create(ns.manifest("v1", "ServiceAccount", "default"))
        wait_until(lambda: "rayservices" in ns.plane.kubectl("api-resources"), "discovery")
        self.apply(specs)
        self.settle()

    def manifests(self, specs):
        meta = {"labels": ENABLED, "annotations": {"raydrift.io/source": "rayservice"}}
        return [
            self.ns.manifest("ray.io/v1", "RayService", name, meta, spec=spec)
            for name, spec in specs.items()
        ]

    def apply(self, specs):
        for manifest in self.manifests({n: s for n, s in specs.items() if n in self.server_side}):
            self.ns.plane.apply(manifest)
        if rest := self.manifests({n: s for n, s in specs.items() if n not in self.server_side}):
            self.ns.plane.kubectl(
                "apply", "--validate=false", "--openapi-patch=false", "-f", "-", stdin=as_list(rest)
            )

    def clusters(self):
        """The newest of each service, or None while that does not exist."""
        services, clusters = self.ns.all("RayService"), self.ns.all("RayCluster")
        by_name = {each["metadata"]["name"]: each for each in clusters}
        return {each["metadata"]["name"]: by_name.get(newest(each)) for each in services}

    def settle(self):
        """The operator takes services in turn, so once a new one has a cluster, it has seen all."""
        self.marks += 1
        name = f"mark-{self.marks}"
        self.ns.service(name, cluster_spec({}), labels={})
        wait_until(lambda: newest(self.ns.get("RayService", name)), "the operator's turn")
        wait_until(self._all_have_a_head, "the new clusters", every=0.5)

    def _all_have_a_head(self):
        """Until then, the operator decides nothing more for a service."""
        heads = {pod["metadata"]["labels"]["ray.io/cluster"] for pod in self.ns.all("Pod")}
        return {newest(each) for each in self.ns.all("RayService")} <= heads

    def plan(self, specs, *options):
        arguments = ("diff", "-f", "-", "-o", "json", *options)
        found = self.raydrift(*arguments, stdin=as_list(self.manifests(specs))).json["services"]
        return {each["name"]: kind_of(each["rollout"]) for each in found}

    def outcomes(self, specs, expected):
        """Applies them. `expected` only says what is worth a longer wait."""

        def seen():
            now = self.clusters()
            return {name: what_happened(before[name], now[name]) for name in specs}

        before = self.clusters()
        self.apply(specs)
        self.settle()
        with suppress(TimeoutError):
            wait_until(lambda: seen() == expected, "what was foreseen", seconds=10, every=0.5)
        return seen()


def as_list(manifests):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})


def newest(service):
    status = service.get("status", {})
    names = (
        status.get(f"{r}ServiceStatus", {}).get("rayClusterName") for r in ("pending", "active")
    )
    return next(filter(None, names), None)


def kind_of(rollout):
    if rollout and rollout["mayRoll"]:
        return f"may roll: {rollout['mayRoll']}"
    return rollout["kind"] if rollout and rollout["kind"] != "blocked" else None


def what_happened(before, after):
    if after is None or after["metadata"]["uid"] != before["metadata"]["uid"]:
        return "roll"
    hashes = {each["metadata"]["annotations"][HASH_ANNOTATION] for each in (before, after)}
    return "append" if len(hashes) > 1 else None


def test_seeded_edits_across_the_pod_spec(ns, raydrift):
    choices = random.Random(SEED)
    path = "RayService.spec.rayClusterConfig.workerGroupSpecs.template"
    schema = schema_at(load_crds(crd_folder()), path)
    templates = {f"s{number}": edits.template(schema, choices) for number in range(30)}

    def specs():
        return {name: spec_with({(*GROUP, "template"): each}) for name, each in templates.items()}

    fleet, tally = Fleet(ns, raydrift, specs(), server_side=list(templates)[::2]), Counter()
    live = {each["metadata"]["name"]: each["spec"] for each in ns.all("RayService")}
    for name, cluster in fleet.clusters().items():
        annotations, config = cluster["metadata"]["annotations"], live[name]["rayClusterConfig"]
        structs = Structs(version_of(annotations.get(VERSION)))
        assert digest(hashed(config, structs)) == annotations[HASH_ANNOTATION], name
    for name, spec in specs().items():
        assert round_trip(spec["rayClusterConfig"]) == round_trip(live[name]["rayClusterConfig"])
    for _ in range(ROUNDS):
        done = {}
        for name, each in templates.items():
            templates[name], done[name] = edits.edited(each, schema, choices)
        foreseen = fleet.plan(specs())
        real = fleet.outcomes(specs(), foreseen)
        wrong = {done[n]: (foreseen[n], real[n]) for n in real if foreseen[n] != real[n]}
        assert not wrong, json.dumps(wrong, indent=1)
        tally.update(real.values())
    assert min(tally["roll"], tally[None]) >= 5 * ROUNDS, tally


class Story(NamedTuple):
    first: dict = {}  # noqa: RUF012 - never changed
    then: dict | None = None  # applied in between
    last: dict | None = None  # what is planned. By default, the first again.
    patch: tuple = ()  # a kind, a path and a value, set by hand in between


IMAGE, OFF = {(*RAY, "image"): "ray:2"}, {STRATEGY: {"type": "None"}}
TWO_GROUPS = [worker_group("g", (0, 0, 1)), worker_group("h", (0, 0, 1))]
GROUPS = GROUP[:-1]
STORIES = {
    "empty-pointer": Story(last={(*POD, "securityContext"): {}}),
    "empty-pointer-in-head": Story(last={(*HEAD_POD, "affinity"): {}}),
    "plain-false": Story(first={(*POD, "hostNetwork"): False}),
    "pointer-to-false": Story(last={(*CONFIG, "enableInTreeAutoscaling"): False}),
    "group-not-suspended": Story(last={(*GROUP, "suspend"): False}),
    "cluster-not-suspended": Story(last={(*CONFIG, "suspend"): False}),
    "cluster-strategy": Story(last={(*CONFIG, "upgradeStrategy"): {}}),
    "same-quantity": Story(last={(*LIMITS, "cpu"): "4000m", (*LIMITS, "memory"): "16384Mi"}),
    "same-amount": Story(last={(*LIMITS, "memory"): 16 * 2**30}),
    "counts": Story(last={(*GROUP, "maxReplicas"): 9}),
    "defaults": Story(last={(*GROUP, "numOfHosts"): 1, (*GROUP, "priority"): 0}),
    "head-tolerations": Story(last={(*HEAD_POD, "tolerations"): [{"operator": "Exists"}]}),
    "unknown-field": Story(last={(*POD, "nodeSelecter"): {"a": "b"}}),
    "pruned-metadata": Story(last={(*GROUP, "template", "metadata"): {"generateName": "a"}}),
    "null-parameter": Story(last={(*GROUP, "rayStartParams"): {"block": None}}),
    "head-service": Story(
        first={(*HEAD, "headService"): {"spec": {"ports": [{"port": 1, "name": "a"}]}}}
    ),
    "appended": Story(last={GROUPS: TWO_GROUPS}),
    "prepended": Story(last={GROUPS: TWO_GROUPS[::-1]}),
    "first-group": Story(first={GROUPS: ABSENT}, last={}),
    "last-group-gone": Story(last={GROUPS: ABSENT}),
    "rolls-off": Story(first=OFF, last=OFF | IMAGE),
    "rolls-turned-on": Story(
        first=OFF, then=OFF | IMAGE, last=IMAGE | {STRATEGY: {"type": "NewCluster"}}
    ),
    "reverted-while-off": Story(first=OFF, then=OFF | IMAGE, last={}),
    "reverted-during-roll": Story(then=IMAGE),
    "cluster-edited": Story(patch=("RayCluster", "/spec/rayVersion", "2.47.0")),
    "key-added-by-hand": Story(
        patch=("RayService", "/spec/rayClusterConfig/headServiceAnnotations", {"a": "b"})
    ),
    "key-changed-by-hand": Story(
        patch=("RayService", "/spec/rayClusterConfig/rayVersion", "2.47.0")
    ),
}


def test_edits_beyond_the_pod_and_after_a_history(ns, raydrift, as_account):
    fleet = Fleet(ns, raydrift, {name: spec_with(each.first) for name, each in STORIES.items()})
    clusters = {name: each["metadata"]["name"] for name, each in fleet.clusters().items()}
    for name in STORIES:  # what the operator does once Serve is up
        ns.name_clusters(name, active=clusters[name])
    fleet.apply({name: spec_with(each.then) for name, each in STORIES.items() if each.then})
    for name, (kind, path, value) in ((n, s.patch) for n, s in STORIES.items() if s.patch):
        patch = json.dumps([{"op": "add", "path": path, "value": value}])
        target = clusters[name] if kind == "RayCluster" else name
        ns.plane.kubectl("patch", kind, target, "-n", ns.name, "--type=json", "-p", patch)
    fleet.settle()

    specs = {n: spec_with(s.first if s.last is None else s.last) for n, s in STORIES.items()}
    foreseen = fleet.plan(specs, "--kubeconfig", as_account(READ_ONLY))
    assert fleet.outcomes(specs, foreseen) == foreseen
    assert foreseen["empty-pointer"] == "roll"
    assert foreseen["plain-false"] is None
    assert foreseen["appended"] == "append"
