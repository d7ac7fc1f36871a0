"""What the hook script and `raydrift run` must both do with one service."""

import json
from dataclasses import dataclass, field

import pytest

from reconciler.rules.shape import START_TRAITS
from tests.lab.namespace import ENABLED, FIELDS, cluster_spec, pod_template, worker_group

ONE, TWO, FOUR = (1, 1, 1), (2, 2, 2), (4, 4, 4)
LATER, EARLIER = "2999-01-01T00:00:00Z", "2001-01-01T00:00:00Z"
BOTH = ("active", "pending")
AUTOSCALING = {"enableInTreeAutoscaling": True}
INCREMENTAL = {"upgradeStrategy": {"type": "NewClusterWithIncrementalUpgrade"}}
QUEUED = {"kueue.x-k8s.io/queue-name": "gpus"}
REPLICA = "ray.io/worker-group-replica-name"


def names_of(cases):
    """As parameters, each marked with the fields of the CRDs that it needs."""
    return [
        pytest.param(name, marks=[pytest.mark.needs_field(field) for field in case.needs])
        for name, case in cases.items()
    ]


def pods_with(**resources):
    container = {"name": "ray", "image": "ray", "resources": resources}
    return {"template": {"spec": {"containers": [container]}}}


def pods_at(**placement):
    return {"template": {"spec": pod_template(gpus=1)["spec"] | placement}}


ZONE = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}
REQUIRED = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [ZONE]}}
# Each changes what a worker offers, for `run`, the script and guardrails.keepCounts alike.
OTHER_SHAPES = {
    **{f"start-{key}": {"rayStartParams": {key: "4"}} for key in START_TRAITS},
    "pool": pods_at(nodeSelector={"pool": "h100"}),
    "zone": pods_at(affinity={"nodeAffinity": REQUIRED}),
    "node": pods_at(nodeName="big"),
    "runtime": pods_at(runtimeClassName="nvidia"),
    "scheduler": pods_at(schedulerName="volcano"),
    "claims": pods_at(resourceClaims=[{"name": "g"}]),
}


def override(group, replicas, until):
    return {"raydrift.io/override": json.dumps({group: {"replicas": replicas, "until": until}})}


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
                ns.delete("Pod", pod)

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
    "paused": annotated("paused-until", LATER, held=["paused"]),
    "paused-as-typed": annotated("paused-until", " 2999-01-01 00:00:00.5+05:30", held=["paused"]),
    "pause-over": annotated("paused-until", EARLIER, after=TWO),
    "pause-note": Case(annotations={"notes.raydrift.io/pause": "{}"}, after=TWO),
    "observed": annotated("mode", "observe", held=["observe"]),
    "overridden": Case((4, 2, 4), annotations=override("gpu", 4, LATER)),
    "other-overridden": Case(annotations=override("cpu", 1, LATER), after=TWO),
    "override-over": Case(FOUR, annotations=override("gpu", 4, EARLIER), after=TWO),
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
    "queued": Case(labels=ENABLED | QUEUED, held=["kueue"]),
    "cluster-queued": Case(cluster_meta={"labels": QUEUED}, held=["kueue"]),
    "queued-but-enforced": annotated("mode", "enforce", labels=ENABLED | QUEUED, after=TWO),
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
    "reshaped": Case(FOUR, own_group=pods_with(limits={"nvidia.com/gpu": 4}), held=["reshaped"]),
    "more-hosts": Case(
        FOUR,
        own_group={"numOfHosts": 2},
        held=["reshaped"],
        needs=["RayCluster.spec.workerGroupSpecs.numOfHosts"],
    ),
    **{
        f"other-{name}": Case(FOUR, own_group=shape, held=["reshaped"])
        for name, shape in OTHER_SHAPES.items()
    },
    "other-flag": Case(FOUR, own_group={"rayStartParams": {"verbose": "true"}}, after=TWO),
    "pool-from-admission": Case(FOUR, group=OTHER_SHAPES["pool"], after=TWO),
    "pool-dropped": Case(
        FOUR,
        group=OTHER_SHAPES["pool"],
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
    "unclear-pause": annotated("paused-until", "tomorrow", invalid=True),
    "pause-without-zone": annotated("paused-until", "2999-01-01T00:00:00", invalid=True),
    "misspelt-pause": annotated("pause-until", LATER, invalid=True),
    "misspelt-prefix": Case(annotations={"raydirft.io/paused-until": LATER}, invalid=True),
    "mode-as-label": Case(labels=ENABLED | {"raydrift.io/mode": "observe"}, invalid=True),
    "unclear-mode": annotated("mode", "Observe", invalid=True),
    "unclear-override": annotated("override", "gpu=4", invalid=True),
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
