"""What the hook script and `raydrift run` must both do with one service."""

import os
from dataclasses import dataclass, field

import pytest

from tests.chart.rule_cases import (
    EARLIER,
    LATER,
    MARKED,
    OTHER_SHAPES,
    OVERRIDES,
    QUEUED,
    override,
    pods_with,
)
from tests.lab.crds import schema_at, small_crds
from tests.lab.namespace import ENABLED, FIELDS, OPERATOR_ANNOTATIONS, cluster_spec, worker_group
from tests.lab.tenants import OWED, overrides, owed_lines

ONE, TWO, FOUR = (1, 1, 1), (2, 2, 2), (4, 4, 4)
BOTH = ("active", "pending")
AUTOSCALING = {"enableInTreeAutoscaling": True}
INCREMENTAL = {"upgradeStrategy": {"type": "NewClusterWithIncrementalUpgrade"}}
REPLICA = "ray.io/worker-group-replica-name"


def names_of(cases):
    """As parameters, each marked with the fields of the CRDs that it needs."""

    def marks(path):
        dropped = not (os.environ.get("KUBERAY_CRDS") or schema_at(small_crds(), path))
        yield pytest.mark.needs_field(path)
        yield pytest.mark.skipif(dropped, reason=f"only KubeRay's own CRDs have {path}")

    return [
        pytest.param(name, marks=[mark for path in case.needs for mark in marks(path)])
        for name, case in cases.items()
    ]


@dataclass
class Case:
    """The group `gpu` goes from `live` to `after`. The group `cpu` comes first, and stays at 1."""

    live: tuple = ONE
    desired: tuple = TWO
    after: tuple | dict | None = None  # by role if they differ; None if it stays as it is
    held: tuple = ()
    invalid: bool = False
    removed: tuple = ()
    roles: tuple = ("active",)
    labels: dict = field(default_factory=lambda: ENABLED)
    annotations: dict = field(default_factory=dict)
    service_spec: dict = field(default_factory=dict)
    own_counts: tuple = ONE
    own_group: dict = field(default_factory=dict)
    cluster_spec: dict = field(default_factory=dict)
    cluster_meta: dict = field(default_factory=dict)
    group: dict = field(default_factory=dict)
    more_desired: dict = field(default_factory=dict)
    workers: dict = field(default_factory=dict)  # states by name; `a1` and `a2` are one replica
    exists: bool = True
    needs: tuple = ()

    def values(self):
        counts = {f: n for f, n in zip(FIELDS, self.desired, strict=True) if n is not None}
        return {"groups": {"gpu": counts, **self.more_desired}}

    def create(self, ns, name):
        def config(counts, more):
            groups = [worker_group("cpu", ONE), worker_group("gpu", counts, **more)]
            return cluster_spec(groups, **self.cluster_spec)

        own = config(self.own_counts, self.own_group)
        meta = {"labels": self.labels, "annotations": self.annotations}
        service = ns.service(name, own, spec=self.service_spec, **meta)
        ns.name_clusters(name, **{role: f"{name}-{role}" for role in self.roles})
        for role in self.roles if self.exists else ():
            ns.cluster(
                f"{name}-{role}", service, config(self.live, self.group), **self.cluster_meta
            )
        if self.workers:
            ns.worker(f"{name}-cpu", "idle", f"{name}-active", "cpu")
        for worker, state in self.workers.items():
            labels = {REPLICA: worker[0]} if len(worker) == 2 else {}
            pod, ending = f"{name}-{worker}", state == "ending"
            meta = {"labels": labels, "finalizers": ["lab.example/slow"] * ending}
            ns.worker(pod, "ready" if ending else state, f"{name}-active", **meta)
            if ending:
                ns.evict(pod, seconds=60)

    def expected(self):
        after = self.after if isinstance(self.after, dict) else dict.fromkeys(BOTH, self.after)
        roles = self.roles if self.exists else ()
        return {
            "counts": {role: (ONE, after[role] or self.live) for role in roles},
            "held": set(self.held),
            "invalid": self.invalid,
            "removed": set(self.removed),
        }

    def seen(self, ns, name, result):
        roles = self.roles if self.exists else ()
        clusters = {role: f"{name}-{role}" for role in roles}
        complaints = [
            *result.lines("invalid", service=name),
            *result.lines("finding", service=name, kind="unknown-group"),
            *(line for line in result.lines("not found") if name in line["message"]),
        ]
        named = [pod for each in clusters.values() for pod in ns.named_for_deletion(each, 1)]
        return {
            "counts": {r: (ns.counts(c, "cpu"), ns.counts(c)) for r, c in clusters.items()},
            "held": {line["reason"] for line in result.lines("held", service=name)},
            "invalid": bool(complaints),
            "removed": {pod.removeprefix(f"{name}-") for pod in named},
        }


def annotated(key, value, **more):
    return Case(annotations={f"raydrift.io/{key}": value}, **more)


def recorded(text, **more):
    return Case(cluster_meta={"annotations": OPERATOR_ANNOTATIONS | {OWED: text}}, **more)


CASES = {
    "grows": Case(after=TWO),
    "shrinks": Case(FOUR, after=TWO),
    "to-zero": Case(desired=(0, 0, 0), after=(0, 0, 0)),
    "in-sync": Case(TWO),
    "only-given-counts": Case((1, 0, 9), (3, None, None), (3, 0, 9)),
    "empty-is-not-zero": Case((1, 1, 9), ("3", "", None), (3, 1, 9)),
    "largest-count": Case(desired=(1, 1, 2**31 - 1), after=(1, 1, 2**31 - 1)),
    "both-clusters": Case(roles=BOTH, after=TWO),
    "only-pending": Case(roles=("pending",), after=TWO),
    "no-cluster": Case(roles=()),
    "cluster-to-come": Case(exists=False),
    "not-owned": Case(cluster_meta={"ownerReferences": []}),
    "autoscaled": Case((3, 1, 4), (2, 2, 8), (3, 2, 8), cluster_spec=AUTOSCALING),
    "autoscaled-in-sync": Case((3, 1, 4), (1, 1, 4), cluster_spec=AUTOSCALING),
    "own-source": annotated("source", "rayservice", own_counts=FOUR, after=FOUR),
    # Holds
    **{
        name: Case(
            annotations=it.annotations,
            labels=ENABLED | it.labels,
            held=it.held,
            invalid=it.invalid,
            after=TWO if it.managed else None,
        )
        for name, it in MARKED.items()
    },
    **{
        name: Case(
            (4, 2, 4), annotations=override("gpu", 4, it.until), after=None if it.in_force else TWO
        )
        for name, it in OVERRIDES.items()
    },
    "pause-note": Case(annotations={"notes.raydrift.io/pause": "{}"}, after=TWO),
    "other-overridden": Case(annotations=override("cpu", 1, LATER), after=TWO),
    "service-suspended": Case(
        service_spec={"suspend": True}, held=["suspended"], needs=["RayService.spec.suspend"]
    ),
    "cluster-suspended": Case(
        cluster_spec={"suspend": True}, held=["suspended"], needs=["RayCluster.spec.suspend"]
    ),
    "group-suspended": Case(
        group={"suspend": True},
        held=["suspended"],
        needs=["RayCluster.spec.workerGroupSpecs.suspend"],
    ),
    "cluster-queued": Case(cluster_meta={"labels": QUEUED}, held=["kueue"]),
    "managed-elsewhere": Case(
        cluster_spec={"managedBy": "kueue.x-k8s.io/multikueue"},
        held=["managed-elsewhere"],
        needs=["RayCluster.spec.managedBy"],
    ),
    "incremental": Case(
        desired=(2, 2, 6),
        after=(1, 1, 6),
        held=["incremental-upgrade"],
        roles=BOTH,
        service_spec=INCREMENTAL,
        cluster_spec=AUTOSCALING,
        needs=["RayService.spec.upgradeStrategy.clusterUpgradeOptions"],
    ),
    "incremental-at-rest": Case(
        after=TWO,
        service_spec=INCREMENTAL,
        needs=["RayService.spec.upgradeStrategy.clusterUpgradeOptions"],
    ),
    "legacy-pending": Case(
        roles=BOTH,
        cluster_meta={"annotations": {}},
        after={"active": TWO, "pending": None},
        held=["legacy-pending"],
    ),
    "legacy-replicas": Case(
        (1, 1, 4), (2, 1, 4), (2, 1, 4), roles=BOTH, cluster_meta={"annotations": {}}
    ),
    **{
        f"other-{name}": Case(FOUR, own_group=shape.group, held=["reshaped"], needs=shape.needs)
        for name, shape in OTHER_SHAPES.items()
    },
    "other-flag": Case(FOUR, own_group={"rayStartParams": {"verbose": "true"}}, after=TWO),
    "pool-from-admission": Case(FOUR, group=OTHER_SHAPES["nodeselector"].group, after=TWO),
    "pool-dropped": Case(
        FOUR,
        group=OTHER_SHAPES["nodeselector"].group,
        service_spec={"upgradeStrategy": {"type": "None"}},
        held=["reshaped"],
        needs=["RayService.spec.upgradeStrategy"],
    ),
    "reshaped-grows": Case(own_group=pods_with(limits={"nvidia.com/gpu": 4}), after=TWO),
    "same-shape-respelt": Case(
        FOUR,
        after=TWO,
        group=pods_with(limits={"cpu": "1", "memory": "1Gi"}),
        own_group=pods_with(limits={"cpu": "1000m", "memory": "1024Mi"}, requests={"cpu": 1}),
    ),
    # Mistakes
    "unlabelled": Case(labels={}, invalid=True),
    "bounds-reversed": Case(desired=(2, 3, 2), invalid=True),
    "reversed-no-cluster": Case(desired=(2, 3, 2), roles=(), invalid=True),
    "minimum-above-live": Case(desired=(None, 2, None), invalid=True),
    "would-be-clamped": Case(desired=(2, None, None), invalid=True),
    "clamped-no-cluster": Case(desired=(9, 0, 8), roles=(), invalid=True),
    "clamped-after-override": Case(
        (2, 0, 4), (8, None, None), annotations=override("gpu", 3, EARLIER), invalid=True
    ),
    "unknown-group": Case(more_desired={"tpu": {"replicas": 1}}, after=TWO, invalid=True),
    "misspelt-pause": annotated("pause-until", LATER, invalid=True),
    "misspelt-prefix": Case(annotations={"raydirft.io/paused-until": LATER}, invalid=True),
    "mode-as-label": Case(labels=ENABLED | {"raydrift.io/mode": "observe"}, invalid=True),
    "unclear-override": annotated("override", "gpu=4", invalid=True),
    "too-many-overrides": annotated("override", overrides(101), invalid=True),
    "override-too-long": annotated("override", overrides(4500), invalid=True),
    "override-of-brackets": annotated("override", "[" * 60_000, invalid=True),
    "too-many-annotations": Case(annotations={f"a{n}": "" for n in range(201)}, invalid=True),
    "record-too-long": recorded("[" * 200_000, invalid=True),
    "record-of-too-many-lines": recorded(owed_lines(201), invalid=True),
    "record-of-brackets": recorded("[" * 60_000, after=TWO),
    "another-configmap": annotated("configmap", "elsewhere", invalid=True),
    # With leave to list Pods, as beside the CronJob
    "idle-first": Case(
        FOUR,
        ONE,
        ONE,
        workers={"a": "idle", "b": "ready", "c": "pending", "d": "crashing"},
        removed="acd",
    ),
    "crashing-before-idle": Case(
        TWO, ONE, ONE, workers={"a": "idle", "b": "crashing"}, removed="b"
    ),
    "one-is-leaving": Case(
        (3, 3, 3), ONE, ONE, workers={"a": "ending", "b": "idle", "c": "ready"}, removed="ab"
    ),
    "drains": Case(
        TWO,
        ONE,
        group={"scaleStrategy": {"workersToDelete": ["draining:drains-a"]}},
        workers={"a": "idle", "b": "ready"},
        held=["draining"],
        removed=["draining:drains-a"],  # the mark stays, and no pod is named
    ),
    "none-runs": Case(FOUR, after=TWO, workers={"a": "pending", "b": "pending"}),
    "still-creating": Case(FOUR, workers={"a": "idle", "b": "ready"}, held=["waiting-for-workers"]),
    "no-ray": annotated(
        "scale-down",
        "graceful",
        live=(3, 3, 3),
        desired=ONE,
        after=(2, 1, 2),
        workers={"a": "idle", "b": "ready", "c": "pending"},
        held=["ray-unreachable"],
        removed="c",
    ),
    "whole-replicas": Case(
        TWO,
        ONE,
        ONE,
        group={"numOfHosts": 2},
        own_group={"numOfHosts": 2},
        workers={"a1": "ready", "a2": "idle", "b1": "idle", "b2": "idle"},
        removed=["b1", "b2"],
        needs=["RayCluster.spec.workerGroupSpecs.numOfHosts"],
    ),
    "retired-annotation": annotated("evacuate", "false", live=ONE, desired=TWO, after=TWO),
    "any-workers": annotated(
        "scale-down", "any", live=TWO, desired=ONE, after=ONE, workers={"a": "idle", "b": "ready"}
    ),
    "autoscaler-chooses": Case(
        (2, 1, 2), ONE, (2, 1, 1), cluster_spec=AUTOSCALING, workers={"a": "idle", "b": "ready"}
    ),
    "reshaped-autoscaled": Case(
        (1, 1, 2),
        ONE,
        cluster_spec=AUTOSCALING,
        own_group=pods_with(limits={"nvidia.com/gpu": 4}),
        workers={"a": "ready", "b": "ready"},
        held=["reshaped"],
    ),
}
