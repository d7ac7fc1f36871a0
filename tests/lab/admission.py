"""Real admission policies on updates of one namespace's RayClusters."""

import socket
import time
from contextlib import contextmanager, suppress

from tests.lab.control_plane import ApiError, path_of
from tests.lab.namespace import pod_template
from tests.lab.process import wait_until

_GROUP = "admissionregistration.k8s.io"
_UPDATES = {
    "apiGroups": ["ray.io"],
    "apiVersions": ["v1"],
    "operations": ["UPDATE"],
    "resources": ["rayclusters"],
}
_NEW_PODS = {
    "apiGroups": [""],
    "apiVersions": ["v1"],
    "operations": ["CREATE"],
    "resources": ["pods"],
}
_OF_RAY = {"ray.io/is-ray-node": "yes"}


def refusing(ns, cluster, reason="Invalid"):
    """Refuses every change to this cluster's spec."""
    rule = {
        "expression": f"object.metadata.name != '{cluster}' || object.spec == oldObject.spec",
        "message": "GPU counts are frozen",
        "reason": reason,
    }
    return _policy(ns, cluster, "v1", "ValidatingAdmissionPolicy", {"validations": [rule]})


def capping(ns, cluster, maximum):
    """Rewrites the first group's maxReplicas."""
    path = "/spec/workerGroupSpecs/0/maxReplicas"
    patch = {"expression": f"[JSONPatch{{op: 'add', path: '{path}', value: {maximum}}}]"}
    spec = {
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": patch}],
    }
    return _policy(ns, cluster, "v1beta1", "MutatingAdmissionPolicy", spec)


@contextmanager
def hanging(ns, cluster, seconds):
    """A webhook on the namespace's clusters that takes each call and never answers."""
    with _deaf_webhook(ns, _UPDATES, timeoutSeconds=seconds):
        wait_until(lambda: _passes(ns, cluster) is None, "the webhook")
        yield


@contextmanager
def slow_new_pods(ns):
    """Creating a pod takes a second, as it may behind webhooks."""
    pod = ns.manifest("v1", "Pod", "trial", **pod_template())

    def is_slow():
        began = time.monotonic()
        ns.plane.request("POST", ns.path("Pod") + "?dryRun=All", pod)
        return time.monotonic() - began >= 1

    with _deaf_webhook(ns, _NEW_PODS, timeoutSeconds=1, failurePolicy="Ignore"):
        wait_until(is_slow, "the webhook")
        yield


def inject_a_proxy(ns, image):
    """From now on, each of Ray's pods gets an idle container in front, as from a service mesh."""
    command = ["sh", "-c", "trap exit TERM; sleep infinity & wait"]
    proxy = f"Object.spec.containers{{name: 'proxy', image: '{image}', command: {command}}}"
    patch = {"expression": f"[JSONPatch{{op: 'add', path: '/spec/containers/0', value: {proxy}}}]"}
    match = {
        "resourceRules": [_NEW_PODS],
        "namespaceSelector": _only(ns),
        "objectSelector": {"matchLabels": _OF_RAY},
    }
    specs = {
        "MutatingAdmissionPolicy": {
            "matchConstraints": match,
            "reinvocationPolicy": "Never",
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": patch}],
        },
        "MutatingAdmissionPolicyBinding": {"policyName": f"{ns.name}-mesh"},
    }
    for kind, spec in specs.items():
        meta = {"name": f"{ns.name}-mesh"}
        ns.plane.create(
            {"apiVersion": f"{_GROUP}/v1beta1", "kind": kind, "metadata": meta, "spec": spec}
        )
    pod = ns.manifest("v1", "Pod", "trial", {"labels": _OF_RAY}, **pod_template())

    def is_injected():
        with suppress(ApiError):  # as while the server is still loading the policy
            made = ns.plane.request("POST", ns.path("Pod") + "?dryRun=All", pod)
            return made["spec"]["containers"][0]["name"] == "proxy"

    wait_until(is_injected, "the proxy to be injected")


@contextmanager
def _deaf_webhook(ns, rule, **more):
    with socket.create_server(("127.0.0.1", 0), backlog=512) as deaf:
        webhook = more | {
            "name": "quota.tenant.example",
            "clientConfig": {"url": f"https://127.0.0.1:{deaf.getsockname()[1]}"},
            "rules": [rule],
            "namespaceSelector": _only(ns),
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        kind = f"{_GROUP}/v1", "ValidatingWebhookConfiguration"
        meta = {"name": ns.name}
        ns.plane.create(
            {"apiVersion": kind[0], "kind": kind[1], "metadata": meta, "webhooks": [webhook]}
        )
        try:
            yield
        finally:
            ns.plane.request("DELETE", path_of(*kind, name=ns.name))


def _only(ns):
    return {"matchLabels": {"kubernetes.io/metadata.name": ns.name}}


@contextmanager
def _policy(ns, cluster, version, kind, spec):
    match = {"resourceRules": [_UPDATES], "namespaceSelector": _only(ns)}
    actions = {"validationActions": ["Deny"]} if kind.startswith("Validating") else {}
    specs = {
        kind: spec | {"matchConstraints": match},
        f"{kind}Binding": {"policyName": ns.name, **actions},
    }
    api_version = f"{_GROUP}/{version}"
    for each, body in specs.items():
        meta = {"name": ns.name}
        ns.plane.create({"apiVersion": api_version, "kind": each, "metadata": meta, "spec": body})
    try:
        wait_until(lambda: _passes(ns, cluster) is False, "the policy to take effect")
        yield
    finally:
        for each in specs:
            ns.plane.request("DELETE", path_of(api_version, each, name=ns.name))
    wait_until(lambda: _passes(ns, cluster), "the policy to be gone")


def _passes(ns, cluster):
    """None for any other error, as while the server is still loading a policy."""
    probe = [{"op": "add", "path": "/spec/workerGroupSpecs/0/maxReplicas", "value": 987}]
    try:
        reply = ns.patch("RayCluster", f"{cluster}?dryRun=All", probe)
    except ApiError as error:
        return False if "frozen" in str(error) else None
    return reply["spec"]["workerGroupSpecs"][0]["maxReplicas"] == 987
