"""Makes in a namespace what users and KubeRay would, and reads it back."""

import copy

import yaml

from tests.lab.control_plane import path_of
from tests.lab.process import wait_until

ENABLED = {"raydrift.io/enabled": "true"}
FIELDS = ("replicas", "minReplicas", "maxReplicas")
OPERATOR_ANNOTATIONS = {
    "ray.io/kuberay-version": "v1.7.0",
    "ray.io/hash-without-replicas-and-workers-to-delete": "0VNQ3K5RLSQ1F7T2B8M4HJD6C9EAGIPU",
}
_NO_NODE = {"reason": "Unschedulable", "message": "0/3 nodes are available: 3 Insufficient gpu."}
_NO_IMAGE = {"reason": "ImagePullBackOff", "message": 'Back-off pulling image "ray:typo"'}
STUCK = {
    "unschedulable": {"conditions": [{"type": "PodScheduled", "status": "False", **_NO_NODE}]},
    "no-image": {"containerStatuses": [{"name": "ray", "state": {"waiting": _NO_IMAGE}}]},
}


def counts_entry(name, counts):
    """`counts` is replicas, min and max, with None for one left out."""
    given = {field: n for field, n in zip(FIELDS, counts, strict=True) if n is not None}
    return {"groupName": name, **given}


def spec_text(**groups):
    entries = [counts_entry(name, counts) for name, counts in groups.items()]
    return yaml.safe_dump({"workerGroupSpecs": entries}, sort_keys=False)


def pod_template(gpus=0):
    limits = {"cpu": "4", "memory": "16Gi"} | ({"nvidia.com/gpu": str(gpus)} if gpus else {})
    container = {"name": "ray", "image": "rayproject/ray:2.46.0", "resources": {"limits": limits}}
    return {"spec": {"containers": [container]}}


def _pod_on(node):
    """It has a mesh's proxy in front of Ray's container, so that nothing relies on the order."""
    containers = [{"name": "proxy", "image": "mesh:1"}, *pod_template()["spec"]["containers"]]
    return {"spec": {"containers": containers} | ({"nodeName": node} if node else {})}


def worker_group(name, counts, **more):
    template = pod_template(gpus=1 if "gpu" in name else 0)
    return counts_entry(name, counts) | {"rayStartParams": {}, "template": template} | more


def cluster_spec(groups, **more):
    """`groups` maps names to counts, or is a list of whole groups."""
    if isinstance(groups, dict):
        groups = [worker_group(name, counts) for name, counts in groups.items()]
    head = {"rayStartParams": {}, "template": pod_template()}
    return {"rayVersion": "2.46.0", "headGroupSpec": head, "workerGroupSpecs": groups, **more}


class Namespace:
    def __init__(self, plane, name, labels=None):
        self.plane = plane
        self.name = name
        self._has_default_account = False
        meta = {"name": name, "labels": labels or {}}
        plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": meta})

    def path(self, kind, name=None):
        groups = {"RayCluster": "ray.io/v1", "RayService": "ray.io/v1"}
        groups |= {"Job": "batch/v1", "CronJob": "batch/v1", "PodDisruptionBudget": "policy/v1"}
        return path_of(groups.get(kind, "v1"), kind, self.name, name)

    def get(self, kind, name):
        return self.plane.get(self.path(kind, name))

    def all(self, kind):
        return self.plane.get(self.path(kind))["items"]

    def patch(self, kind, name, body):
        return self.plane.patch(self.path(kind, name), body)

    def delete(self, kind, name):
        self.plane.request("DELETE", self.path(kind, name))

    def evict(self, pod, seconds=600):
        """With no kubelet, the pod then stays Terminating. Only one on a node gets that time."""
        if not self.get("Pod", pod)["spec"].get("nodeName"):
            binding = self.manifest("v1", "Binding", pod, target={"name": "nowhere"})
            self.plane.request("POST", self.path("Pod", pod) + "/binding", binding)
        self.plane.request("DELETE", f"{self.path('Pod', pod)}?gracePeriodSeconds={seconds}")

    def end(self, pod):
        """As the kubelet does once a Terminating pod's containers have ended."""
        self.plane.request("DELETE", f"{self.path('Pod', pod)}?gracePeriodSeconds=0")

    def manifest(self, api_version, kind, name, meta=None, **body):
        meta = {"name": name, "namespace": self.name, **(meta or {})}
        return {"apiVersion": api_version, "kind": kind, "metadata": meta, **body}

    def managed(self, name="llm", *, live=None, desired=None, roles=("active",), **options):
        """A service just after `helm upgrade`: it and its ConfigMap are ahead of its clusters.

        The clusters are called `<name>-active` and `<name>-pending`.
        """
        live, desired = live or {"gpu": (1, 1, 1)}, desired or {"gpu": (2, 2, 2)}
        more = {"enableInTreeAutoscaling": True} if options.pop("autoscaling", False) else {}
        labelled = options.pop("labelled_configmap", True)
        spec = cluster_spec(live, **more)
        own = copy.deepcopy(spec)
        for group in own["workerGroupSpecs"]:
            group.update(
                counts_entry(group["groupName"], desired.get(group["groupName"], [None] * 3))
            )
        service = self.service(name, own, **options)
        for role in roles:
            self.cluster(f"{name}-{role}", service, spec)
        self.name_clusters(name, **{role: f"{name}-{role}" for role in roles})
        self.configmap(f"{name}-workers", spec_text(**desired), labelled=labelled)
        return service

    def service(self, name, cluster_config, *, labels=ENABLED, annotations=None, spec=None):
        meta = {"labels": labels, "annotations": annotations or {}}
        spec = {"rayClusterConfig": cluster_config, **(spec or {})}
        return self.plane.create(self.manifest("ray.io/v1", "RayService", name, meta, spec=spec))

    def cluster(self, name, service, spec, **meta):
        owner = {key: service[key] for key in ("apiVersion", "kind")} | {"controller": True}
        owner |= {key: service["metadata"][key] for key in ("name", "uid")}
        labels = {
            "ray.io/originated-from-cr-name": owner["name"],
            "ray.io/originated-from-crd": owner["kind"],
        }
        usual = {"labels": labels, "annotations": OPERATOR_ANNOTATIONS, "ownerReferences": [owner]}
        manifest = self.manifest("ray.io/v1", "RayCluster", name, usual | meta, spec=spec)
        path = self.path("RayCluster") + "?fieldManager=kuberay-operator"
        return self.plane.request("POST", path, manifest)

    def start_cluster(self, name):
        """`<name>-active`, from the service's own spec, as KubeRay makes it."""
        service = self.get("RayService", name)
        self.cluster(f"{name}-active", service, service["spec"]["rayClusterConfig"])
        self.name_clusters(name, active=f"{name}-active")

    def worker(self, name, state="ready", cluster="llm-active", group="gpu", node=None, **meta):
        """A worker Pod as KubeRay labels it. With no kubelet, `set_state` plays that part."""
        if not self._has_default_account:
            self.plane.apply(self.manifest("v1", "ServiceAccount", "default"))
            self._has_default_account = True
        labels = {"ray.io/node-type": "worker", "ray.io/cluster": cluster, "ray.io/group": group}
        meta["labels"] = labels | meta.get("labels", {})
        self.plane.create(self.manifest("v1", "Pod", name, meta, **_pod_on(node)))
        self.set_state(name, state)

    def head(self, name="llm-head", cluster="llm-active", node=None):
        """A head Pod that runs, as far as its status says. The namespace must have a worker."""
        labels = {
            "ray.io/node-type": "head",
            "ray.io/cluster": cluster,
            "ray.io/group": "headgroup",
        }
        self.plane.create(self.manifest("v1", "Pod", name, {"labels": labels}, **_pod_on(node)))
        self.set_state(name, "ready")

    def set_state(self, pod, state):
        """`pending`, `crashing`, `idle`, `ready`, or one of `STUCK`."""
        if state == "pending":
            return
        if state in STUCK:
            self.patch("Pod", f"{pod}/status", {"status": STUCK[state]})
            return
        doing = {"waiting": {"reason": "CrashLoopBackOff"}} if state == "crashing" else None
        status = {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": str(state == "ready")}],
            "containerStatuses": [
                {"name": "proxy", "state": {"running": {}}},
                {"name": "ray", "state": doing or {"running": {}}},
            ],
        }
        self.patch("Pod", f"{pod}/status", {"status": status})

    def events(self, reason):
        return [each["message"] for each in self.all("Event") if each["reason"] == reason]

    def named_for_deletion(self, cluster="llm-active", position=0):
        group = self.get("RayCluster", cluster)["spec"]["workerGroupSpecs"][position]
        return group.get("scaleStrategy", {}).get("workersToDelete") or []

    def name_clusters(self, service, active=None, pending=None):
        status = {
            "activeServiceStatus": {"rayClusterName": active},
            "pendingServiceStatus": {"rayClusterName": pending},
        }
        self.patch("RayService", f"{service}/status", {"status": status})

    def take_spec(self, service="llm"):
        """What KubeRay writes, from 1.3, once it has got through a reconcile."""
        generation = self.get("RayService", service)["metadata"]["generation"]
        settled = {"type": "UpgradeInProgress", "status": "False", "reason": "NoPendingCluster"}
        settled |= {"message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}
        status = {"observedGeneration": generation, "conditions": [settled]}
        self.patch("RayService", f"{service}/status", {"status": status})

    def configmap(self, name, text, *, labelled=True, key="workers.yaml"):
        meta = {"labels": ENABLED} if labelled else {}
        self.plane.apply(self.manifest("v1", "ConfigMap", name, meta, data={key: text}))

    def desire(self, service="llm", **groups):
        self.configmap(f"{service}-workers", spec_text(**groups))

    def annotate(self, service, key, value):
        self.patch("RayService", service, {"metadata": {"annotations": {key: value}}})

    def set_counts(self, name, counts, *, kind="RayCluster", position=0):
        spec = "/spec" if kind == "RayCluster" else "/spec/rayClusterConfig"
        operations = [
            {"op": "add", "path": f"{spec}/workerGroupSpecs/{position}/{field}", "value": count}
            for field, count in zip(FIELDS, counts, strict=True)
            if count is not None
        ]
        self.patch(kind, name, operations)

    def counts(self, cluster="llm-active", group="gpu"):
        groups = self.get("RayCluster", cluster)["spec"]["workerGroupSpecs"]
        (found,) = (each for each in groups if each["groupName"] == group)
        return tuple(found[field] for field in FIELDS)

    def versions(self):
        """Changes whenever anything that raydrift could write does."""
        kinds = ("RayCluster", "RayService", "ConfigMap", "Event")
        return {
            (kind, item["metadata"]["name"]): item["metadata"]["resourceVersion"]
            for kind in kinds
            for item in self.all(kind)
        }

    def account(self, name, permissions):
        """The token of a service account that has only these verbs on each resource."""
        rbac = "rbac.authorization.k8s.io/v1"
        rules = [
            {"apiGroups": [r.partition(".")[2]], "resources": [r.partition(".")[0]], "verbs": verbs}
            for r, verbs in permissions.items()
        ]
        self.plane.create(self.manifest("v1", "ServiceAccount", name))
        self.plane.create(self.manifest(rbac, "Role", name, rules=rules))
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": self.name}]
        role = {"kind": "Role", "name": name}
        self.plane.create(self.manifest(rbac, "RoleBinding", name, subjects=subjects, roleRef=role))
        token = self.plane.token_of(self.name, name)
        resource, verbs = next(iter(permissions.items()))
        wait_until(lambda: self.plane.allows(token, verbs[0], resource, self.name), "the Role")
        return token
