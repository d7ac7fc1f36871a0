"""Gives a release's RayClusters their worker counts, where there is no raydrift image.

It needs only the standard library of Python 3.9. It decides as `raydrift run` does, and has the
same exit statuses and log events: tests/chart/test_hook_script.py holds both to one table. But it
moves no work: it removes the workers that Ray says are idle, and leaves the others.
"""

from __future__ import annotations

import argparse
import difflib
import http.client
import json
import os
import re
import signal
import ssl
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

Json = dict[str, Any]

INVALID, FAILED = 3, 4
MOST_ROUNDS = 8
DEFAULTS = {"replicas": 0, "minReplicas": 0, "maxReplicas": 2**31 - 1}
PREFIX = "raydrift.io/"
CHOICES = {
    "source": ("configmap", "rayservice"),
    "mode": ("enforce", "observe"),
    "scale-down": ("any", "idle-first", "graceful"),
}
SETTINGS = (*CHOICES, "configmap", "paused-until", "override")
KUBERAY = "ray.io/kuberay-operator"
QUEUE = "kueue.x-k8s.io/queue-name"
FAILED_TEST = "the server rejected our request due to an error in our request"
POWERS = {"n": -3, "u": -2, "m": -1, "k": 1, "K": 1, "M": 2, "G": 3, "T": 4, "P": 5, "E": 6}
MARK = "draining:"
OWED_PATH = "/metadata/annotations/raydrift.io~1owed"
USUAL_SELECTOR = "raydrift.io/enabled=true"
POLICY: Json = {"observe": False, "scaleDown": "graceful", "maxShrinks": 10}
POLICY |= {"maxScaleDown": None, "maxWorkers": None}
TRAITS = {
    (
        "rayStartParams",
    ): "num-cpus num-gpus memory object-store-memory resources labels labels-file",
    (): "resources labels",
    ("template", "spec"): "resourceClaims nodeSelector affinity nodeName runtimeClassName "
    "schedulerName",
}


class InvalidError(Exception):
    """The service or its counts make no sense, so nothing of it is patched."""


class ApiError(Exception):
    def __init__(self, message: str, status: int = 0, *, passing: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.passing = passing  # reading again and trying again may succeed


class Counts(NamedTuple):
    replicas: int
    minimum: int
    maximum: int

    @classmethod
    def of(cls, group: Json) -> Counts:
        return cls(*(group.get(field, default) for field, default in DEFAULTS.items()))

    @property
    def size(self) -> int:
        return max(0, min(max(self.replicas, self.minimum), self.maximum))


def log(level: str, event: str, **fields: object) -> None:
    sys.stderr.write(json.dumps({"level": level, "event": event, **fields}) + "\n")


def dig(value: Any, *path: str) -> Any:  # noqa: ANN401 - JSON
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


class Api:
    """Follows no redirect and uses no proxy, so the token reaches only the API server."""

    def __init__(self, credentials: Path, seconds: float) -> None:
        # Not the default context: from Python 3.13 that rejects the CAs of older clusters.
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(credentials / "ca.crt")
        self._token = (credentials / "token").read_text().strip()
        self._address = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
        self._seconds = seconds

    def get(self, path: str) -> Json | None:
        try:
            return self.send("GET", path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def items(self, namespace: str, plural: str, selector: str) -> list[Json] | None:
        """None without the permission."""
        path = f"/api/v1/namespaces/{namespace}/{plural}?labelSelector={quote(selector)}"
        try:
            return list(self.send("GET", path)["items"])
        except ApiError as error:
            if error.status != 403:
                raise
            return None

    def send(self, method: str, path: str, body: list[Json] | None = None) -> Json:
        host, port = self._address
        link = http.client.HTTPSConnection(
            host, int(port), timeout=self._seconds, context=self._tls
        )
        headers = {"Authorization": f"Bearer {self._token}", "User-Agent": "raydrift"}
        headers["Content-Type"] = "application/json-patch+json"
        try:
            link.request(
                method,
                path,
                json.dumps(body, ensure_ascii=False).encode() if body else None,
                headers,
            )
            reply = link.getresponse()
            content: Json = json.loads(reply.read())
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise ApiError(f"{method} {path} got no usable reply: {error}", passing=True) from None
        finally:
            link.close()
        if reply.status == 200:
            return content
        said = dig(content, "message")
        raced = method == "PATCH" and (reply.status in {404, 409} or said == FAILED_TEST)
        passing = raced or reply.status == 429 or reply.status >= 500
        said = "the cluster changed meanwhile" if raced else said
        message = f"{method} {path} failed (HTTP {reply.status}: {said})."
        raise ApiError(message, reply.status, passing=passing)


def unix_time(text: str) -> float:
    """Of an RFC 3339 time."""
    plain = re.sub(r"\.\d+", "", text.strip().upper().replace(" ", "T"))
    return datetime.strptime(plain, "%Y-%m-%dT%H:%M:%S%z").timestamp()


def is_ahead(text: str) -> bool:
    return unix_time(text) > time.time()


def is_selected(labels: Json, selector: str) -> bool:
    def holds(term: str) -> bool:
        shape = r"\s*(!?)\s*([\w./-]+)(?:\s*(==?|!=)([\s\w.-]*)|\s+(in|notin)\s*\((.*)\))?\s*"
        if (match := re.fullmatch(shape, term)) is None:
            raise InvalidError(f"The selector term {term!r} cannot be read.")
        absent, key, sign, value, word, values = match.groups("")
        allowed = [each.strip() for each in (value or values).split(",")]
        found = labels.get(key) in allowed if sign or word else key in labels
        return found != bool(absent or sign == "!=" or word == "notin")

    return all(map(holds, re.split(r",(?![^(]*\))", selector)))


def read_policy(text: str) -> Json:
    policy = {key: value for key, value in dict(json.loads(text)).items() if value is not None}
    limits = (value for key, value in policy.items() if key.startswith("max"))
    mode = policy.get("scaleDown", "graceful")
    if mode not in CHOICES["scale-down"] or any(type(n) is not int or n < 0 for n in limits):
        raise ValueError(text)
    return {**policy, "observe": bool(policy["observe"])} if "observe" in policy else policy


def find_installations(api: Api, service: Json) -> tuple[list[Json], str]:
    """Those that manage a service, and a clause that says so."""
    namespace, labels = service["namespace"], service.get("labels", {})
    key, covering, unread = f"{namespace}/{service['name']}", [], []
    for place in dict.fromkeys([namespace, "kube-public"]):
        configmaps = api.items(place, "configmaps", PREFIX + "policy")
        if configmaps is None and place == namespace:
            unread.append(f"this account may not list ConfigMaps in namespace {place}")
        for configmap in configmaps or ():
            try:
                its = read_policy(configmap["data"]["policy.json"])
                reaches = place == namespace or not its["namespaces"]
                if (
                    reaches
                    and key in its.get("services", [key])
                    and is_selected(labels, its["selector"])
                ):
                    covering.append(((its["cronJob"], not its.get("observe")), its))
            except (ValueError, LookupError, TypeError, InvalidError):  # noqa: PERF203
                name = configmap["metadata"]["name"]
                unread.append(f"ConfigMap {place}/{name} is not as the chart writes it")
    best = max((rank for rank, _ in covering), default=None)
    found = [its for rank, its in covering if rank == best]
    names = ", ".join(str(its.get("installation")) for its in found)
    said = [f"that of installation {names}"] if found else []
    said += [f"one could not be read, as {'; '.join(unread)}"] if unread else []
    said += [] if found else ["no installation was found, so the options and the defaults apply"]
    return found, "; ".join(said)


def strictest(installations: list[Json]) -> Json:
    def caution(value: Any) -> int:  # noqa: ANN401 - JSON
        if isinstance(value, str):
            return CHOICES["scale-down"].index(value)
        return int(value) if isinstance(value, bool) else -int(value)

    values = {key: [its[key] for its in installations if key in its] for key in POLICY}
    return {key: max(each, key=caution) for key, each in values.items() if each}


def is_ours(key: str) -> bool:
    """Under our prefix, or near one of our names under a slip such as `raydirft.io/`."""
    parts = re.split("[./]", key.lower())
    near_us = difflib.get_close_matches(parts[0], ["raydrift"], cutoff=0.8)
    meant = difflib.get_close_matches(parts[-1], SETTINGS) or parts[-1] in " ".join(SETTINGS)
    return key.lower().startswith(PREFIX) or bool(near_us and meant)


def read_setting(name: str, text: str) -> object:
    try:
        if name == "paused-until":
            return is_ahead(text) and text
        if name == "override":  # by group: whether it is still in force, and its size
            stored = json.loads(text).items()
            return {group: (is_ahead(its["until"]), its["replicas"]) for group, its in stored}
        if text in CHOICES.get(name, [text]):
            return text
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise InvalidError(f"Annotation {PREFIX}{name} cannot be {text!r}.")


def read_settings(meta: Json) -> Json:
    """The service's annotations. Anything unclear is an error: a mistyped pause must not patch."""
    annotations, names = meta.get("annotations", {}), {PREFIX + name: name for name in SETTINGS}
    for key in annotations:
        if key not in names and is_ours(key):
            raise InvalidError(f"Unknown annotation {key}.")
    for key in meta.get("labels", {}):
        if key in names and key not in annotations:
            raise InvalidError(f"{key} is set as a label; it must be an annotation.")
    given = {name: annotations[key] for key, name in names.items() if key in annotations}
    return {name: read_setting(name, text.strip()) for name, text in given.items()}


def desired_counts(service: Json, settings: Json, given: Json) -> dict[str, Json]:
    """By group."""
    if settings.get("source") == "rayservice":
        config = service["spec"]["rayClusterConfig"]
        fields = list(DEFAULTS)[1:] if config.get("enableInTreeAutoscaling") else DEFAULTS
        desired = {
            group["groupName"]: {field: group.get(field, DEFAULTS[field]) for field in fields}
            for group in config.get("workerGroupSpecs") or ()
        }
    elif settings.get("configmap", f"{given['name']}-workers") == given["configMap"]:
        desired = given["groups"]
    else:
        raise InvalidError(
            f"These counts are those of ConfigMap {given['configMap']}, but the service uses "
            f"another. Make {PREFIX}configmap and the chart's configMapName agree."
        )
    for name, counts in desired.items():
        if min(Counts.of(counts)) < 0 or Counts.of(counts).minimum > Counts.of(counts).maximum:
            raise InvalidError(f"Group {name!r} has counts that are out of order: {counts}.")
    return desired


def shape_of(group: Json) -> tuple[dict[tuple[str, str], Decimal], int]:
    """A pod's resources and the number of hosts, such that 1000m equals 1."""
    totals: dict[tuple[str, str], Decimal] = {}
    for container in dig(group, "template", "spec", "containers") or ():
        limits = dig(container, "resources", "limits") or {}
        requests = {**limits, **(dig(container, "resources", "requests") or {})}
        for kind, quantities in (("limits", limits), ("requests", requests)):
            for name, quantity in quantities.items():
                number = str(quantity).rstrip("".join(POWERS) + "i")
                suffix = str(quantity)[len(number) :]
                unit = Decimal(1024 if suffix.endswith("i") else 1000) ** POWERS.get(suffix[:1], 0)
                totals[kind, name] = totals.get((kind, name), 0) + Decimal(number) * unit
    return {key: total for key, total in totals.items() if total}, group.get("numOfHosts") or 1


def traits_of(group: Json) -> set[str]:
    """Its claims, what it offers to Ray and where it may run, without empty values."""

    def leaves(path: str, value: object) -> set[str]:
        if isinstance(value, (dict, list)):
            inner = value.items() if isinstance(value, dict) else enumerate(value)
            return {leaf for key, each in inner for leaf in leaves(f"{path}.{key}", each)}
        return {f"{path}={value}"} if value or ".nodeSelector." in path else set()

    containers = dig(group, "template", "spec", "containers") or ()
    parts = {f"{at}.{key}": dig(group, *at, key) for at in TRAITS for key in TRAITS[at].split()}
    parts["claims"] = list(filter(None, (dig(each, "resources", "claims") for each in containers)))
    return leaves("", parts)


def name_of(pod: Json) -> str:
    return str(pod["metadata"]["name"])


def ray_state(pod: Json) -> Json:
    ray, statuses = pod["spec"]["containers"][0]["name"], dig(pod, "status", "containerStatuses")
    return next((each["state"] for each in statuses or () if each["name"] == ray), {})


def has_condition(holder: Json, kind: str) -> bool:
    conditions = dig(holder, "status", "conditions") or ()
    return any((each["type"], each["status"]) == (kind, "True") for each in conditions)


def is_running(pod: Json) -> bool:
    state = ray_state(pod)
    return "running" in state if state else dig(pod, "status", "phase") == "Running"


def may_run_ray(pod: Json) -> bool:
    """A pod's status lags behind a postStart hook, or a sidecar's image."""
    starts = dig(ray_state(pod), "waiting", "reason") in {"ContainerCreating", "PodInitializing"}
    return is_running(pod) or (starts and has_condition(pod, "Initialized"))


def has_given_up(cluster: Json, pods: list[Json]) -> bool:
    """Whether something such as a quota keeps KubeRay from creating the missing pods."""
    meta, status = cluster["metadata"], cluster.get("status") or {}
    writers = meta.get("managedFields", ())
    times = [
        w["time"] for w in writers if dig(w, "fieldsV1", "f:spec", "f:workerGroupSpecs") is not None
    ]
    last_step = max([each["metadata"]["creationTimestamp"] for each in (cluster, *pods)] + times)
    quiet = time.time() - unix_time(last_step) >= 60
    if has_condition(cluster, "ReplicaFailure") or status.get("reason"):
        return bool(quiet or status.get("lastUpdateTime", "") >= last_step)
    return quiet and not status.get("conditions")


def python_with_ray() -> str:
    """That of the `ray` which a login shell finds, since KubeRay starts Ray in such a shell."""
    found = subprocess.run(["/bin/bash", "-lc", "command -v ray"], capture_output=True, check=False)
    if found.returncode:
        return sys.executable
    ray = Path(os.fsdecode(found.stdout.splitlines()[-1]))
    named = re.match(rb"#!(\S*/python[^/\s]*)", ray.read_bytes())
    return os.fsdecode(named[1]) if named else str(ray.resolve().with_name("python"))


class Ray:
    """What a cluster's head says, when the probe asks it over the network from this pod."""

    def __init__(self, problem: str = "") -> None:
        self.nodes: Json = {}
        self.held: set[str] = set()
        self.refused: Json = {}
        self.problem = problem

    def ask(self, address: str, seconds: int, drains: list[str]) -> None:
        probe = str(Path(__file__).with_name("probe.py"))
        done = subprocess.run(  # noqa: S603 - the chart's own program, which ends itself in time
            [python_with_ray(), probe, str(seconds), *(f"idle:{node}" for node in drains)],
            env={**os.environ, "RAYDRIFT_HEAD": address},
            capture_output=True,
            check=False,
        )
        try:
            account = json.loads(done.stdout.rpartition(b"\nraydrift ")[2].partition(b"\n")[0])
        except ValueError:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
            self.problem = f"The head gave no answer ({said or 'none in time'})."
            return
        self.nodes, self.refused = account["nodes"], account["refused"]
        self.held = {actor["node"] for actor in account["actors"]}
        self.held.update(node for group in account["groups"] for node in group["nodes"])

    def nodes_of(self, pod: Json) -> dict[str, str]:
        """Their states. A node from before the pod's container restarted does not count."""
        started = dig(ray_state(pod), "running", "startedAt")
        since = unix_time(started) if started else 0
        return {
            node: "RUNNING" if its["status"] == "IDLE" and node in self.held else its["status"]
            for node, its in self.nodes.items()
            if its["pod"] == name_of(pod)
            if its["status"] != "DEAD" or its["started"] >= since
        }

    def states_of(self, hosts: list[Json]) -> set[str]:
        """Without those of hosts that hold nothing and can be given nothing."""
        running = filter(may_run_ray, hosts)
        return {s for pod in running for s in self.nodes_of(pod).values() or ["UNKNOWN"]} - {"DEAD"}


def has_ended(pod: Json) -> bool:
    return dig(pod, "status", "phase") in {"Succeeded", "Failed"}


def is_ending(pod: Json) -> bool:
    return has_ended(pod) or "deletionTimestamp" in pod["metadata"]


def usefulness(hosts: list[Json]) -> tuple[bool, bool, float, str]:
    """Least for a replica that is not running, then for one not Ready, then for the newest."""
    running, ready = all(map(is_running, hosts)), any(has_condition(p, "Ready") for p in hosts)
    created = max(unix_time(pod["metadata"]["creationTimestamp"]) for pod in hosts)
    return running, ready, -created, hosts[0]["metadata"]["name"]


@dataclass
class Move:
    """One worker group on its way to the desired counts."""

    position: int
    group: Json
    autoscaling: bool
    target: Counts
    pods: list[Json] | None = None  # None if they were not listed
    going: list[list[Json]] | None = None  # the replicas that Ray lets go, if it has a say

    @property
    def name(self) -> str:
        return str(self.group["groupName"])

    @property
    def live(self) -> Counts:
        return Counts.of(self.group)

    @property
    def named(self) -> list[str]:
        return dig(self.group, "scaleStrategy", "workersToDelete") or []

    @property
    def changes(self) -> list[tuple[str, int, int]]:
        return [each for each in zip(DEFAULTS, self.live, self.target) if each[1] != each[2]]

    def room(self, counts: Counts) -> int:
        return counts.maximum if self.autoscaling else counts.size

    @property
    def lowers(self) -> bool:
        """Whether it would lose workers, if all that it has room for exist."""
        out_of_order = not 0 <= self.live.minimum <= self.live.maximum
        return out_of_order or self.room(self.target) < self.room(self.live)

    @property
    def size(self) -> int:
        """The replicas that a patch could take away."""
        if self.pods is None and self.autoscaling:  # `replicas` may be far below what runs
            return self.live.maximum
        if not self.pods:
            return self.live.size
        hosts = self.group.get("numOfHosts") or 1
        staying = [p for p in self.pods if not is_ending(p) and name_of(p) not in self.named]
        return len(self.replicas()) or -(-len(staying) // hosts)

    @property
    def loss(self) -> int:
        return max(0, self.size - self.room(self.target)) if self.lowers else 0

    @property
    def shrinks(self) -> bool:
        return self.loss > 0

    @property
    def lacks_pods(self) -> bool:
        """While some that run could be taken instead of those that KubeRay has yet to make."""
        if self.autoscaling or not (self.lowers and any(map(is_running, self.pods or ()))):
            return False
        made = sum(not (has_ended(p) or name_of(p) in self.named) for p in self.pods or ())
        wanted = self.live.size * (self.group.get("numOfHosts") or 1)
        return self.live.minimum <= self.live.maximum and made < wanted

    def lose_at_most(self, replicas: int) -> bool:
        """Whether that keeps something back."""
        if self.loss <= replicas:
            return False
        floor = self.size - replicas
        step = self.target._replace(maximum=max(self.target.maximum, floor))
        if self.room(step) < floor:  # only `replicas` or the minimum can hold it up
            moves = step.replicas != self.live.replicas
            step = step._replace(replicas=floor) if moves else step._replace(minimum=floor)
        self.target = step
        return True

    @property
    def is_draining(self) -> bool:
        marks = {MARK + name_of(pod) for pod in self.pods or ()}
        unlisted = self.pods is None
        return any(n in marks or (unlisted and n.startswith(MARK)) for n in self.named)

    def replicas(self) -> list[list[Json]]:
        """The pods that stay, by replica. Empty if nothing says which hosts belong together."""
        replicas: dict[str, list[Json]] = {}
        for pod in self.pods or ():
            key, labels = pod["metadata"]["name"], pod["metadata"]["labels"]
            if (self.group.get("numOfHosts") or 1) > 1:
                key = labels.get("ray.io/worker-group-replica-name") or labels.get("replicaIndex")
            if not key:
                return []
            replicas.setdefault(key, []).append(pod)
        return [
            hosts
            for hosts in replicas.values()
            if not any(is_ending(pod) or pod["metadata"]["name"] in self.named for pod in hosts)
        ]

    def leaving(self) -> list[str]:
        """KubeRay counts a pod that is shutting down unless it is named, and would take another."""
        replicas = sorted(self.replicas(), key=usefulness)
        surplus = replicas[: self.loss] if self.going is None else self.going
        pods = [*filter(is_ending, self.pods or ()), *(pod for hosts in surplus for pod in hosts)]
        return [name for pod in pods if (name := name_of(pod)) not in self.named]


class Run:
    """The options, and what the limits and later readings need to know of earlier ones."""

    def __init__(self, options: Json) -> None:
        self.options, self.dry_run = options, options["dry_run"]
        self.api = Api(options["credentials"], options["timeout"] / 3)
        self.lost: dict[str, Counter[str]] = {}  # replicas, by the cluster's UID and the group
        self.undrained: set[str] = set()  # the marks of pods that Ray refused to drain
        self.policies: set[str] = set()
        self.silent_heads: dict[str, Ray] = {}  # by address; each is waited for only once
        self._ends = time.monotonic() + options["timeout"]

    def ask_ray(self, address: str, drains: list[str]) -> Ray:
        """A quarter of the time is kept for the services that need no answer."""
        left = self._ends - time.monotonic() - self.options["timeout"] / 4
        if address in self.silent_heads or left < 2:
            return self.silent_heads.get(address) or Ray("No time was left to ask the head.")
        ray = Ray()
        ray.ask(address, int(min(left, max(2, self.options["timeout"] / 3))), drains)
        if ray.problem:
            self.silent_heads[address] = ray
        return ray

    def count_losses(self, cluster_uid: str, moves: list[Move]) -> None:
        if losses := {move.name: move.loss for move in moves if move.shrinks}:
            self.lost.setdefault(cluster_uid, Counter()).update(losses)

    def policy_for(self, service: Json) -> Json | None:
        """By a service's metadata. None if it is not managed."""
        found, whose = list[Json](), "the options alone"
        if not self.options.keys() >= {*POLICY, "selector"}:
            found, whose = find_installations(self.api, service)
        self.policies.add(whose)
        managed = bool(found) and "selector" not in self.options
        selector = self.options.get("selector", USUAL_SELECTOR)
        if managed or is_selected(service.get("labels", {}), selector):
            return {**POLICY, **strictest(found), **self.options}
        return None


class Service:
    """One reading of a RayService and its clusters, and the patches that follow from it."""

    def __init__(self, run: Run, given: Json) -> None:
        self.run, self.api, self.namespace = run, run.api, given["namespace"]
        self.where = {"namespace": self.namespace, "service": given["name"]}
        self.notes: list[Json] = []  # logged for the last reading only
        raw = self.api.get(self.path("rayservices", given["name"]))
        policy = raw and run.policy_for(raw["metadata"])
        if not (raw and policy) or "deletionTimestamp" in raw["metadata"]:
            raise InvalidError("There is no such RayService, or it does not match the selector.")
        self.meta, self.spec, self.policy = raw["metadata"], raw["spec"], policy
        self.settings = read_settings(self.meta)
        self.desired = desired_counts(raw, self.settings, given)
        self.scale_down = self.settings.get("scale-down", policy["scaleDown"])
        self.own = {
            g["groupName"]: g for g in self.spec["rayClusterConfig"].get("workerGroupSpecs", ())
        }
        self.roles: dict[str, str] = {}  # by the cluster's name
        for role in ("active", "pending"):
            if name := dig(raw, "status", f"{role}ServiceStatus", "rayClusterName"):
                self.roles.setdefault(name, role)
        self.clusters = [cluster for name in self.roles if (cluster := self.own_cluster(name))]
        if not self.roles:
            self.note("left alone", "The service's status names no cluster yet.")

    def path(self, plural: str, name: str) -> str:
        return f"/apis/ray.io/v1/namespaces/{self.namespace}/{plural}/{quote(name, safe='')}"

    def note(self, event: str, message: str, **fields: str) -> None:
        self.notes.append({"event": event, **self.where, **fields, "message": message})

    def own_cluster(self, name: str) -> Json | None:
        cluster = self.api.get(self.path("rayclusters", name))
        meta = cluster["metadata"] if cluster else {}
        owned = any(each["uid"] == self.meta["uid"] for each in meta.get("ownerReferences", ()))
        if owned and "deletionTimestamp" not in meta:
            return cluster
        why = "does not exist yet, is being deleted, or is not this service's"
        self.note("left alone", f"RayCluster {name} {why}.", cluster=name)
        return None

    def unknown_groups(self) -> set[str]:
        live = (g for each in self.clusters for g in each["spec"].get("workerGroupSpecs", ()))
        return set(self.desired).difference(self.own, (group["groupName"] for group in live))

    def patch(self) -> bool:
        """Whether it wrote anything."""
        if not self.clusters:  # the counts must suit the one that is to come
            self.compare(f"RayService {self.meta['name']}", self.spec["rayClusterConfig"], {})
        compared = [
            (
                cluster,
                self.compare(f"RayCluster {name_of(cluster)}", cluster["spec"], owed(cluster)),
            )
            for cluster in self.clusters
        ]
        refusals, wrote = [], False
        for cluster, moves in compared:
            try:
                patched = bool(moves) and self.carry_out(cluster, self.narrow(cluster, moves))
                wrote |= patched or self.settle(cluster)
            except ApiError as error:  # noqa: PERF203 - one cluster must not keep the other waiting
                refusals.append(error)
        if refusals:
            raise max(refusals, key=lambda error: error.passing)
        return wrote

    def settle(self, cluster: Json) -> bool:
        """An ended override owes no count that `services` gives. Whether that wrote anything."""
        records, overrides = owed(cluster), self.settings.get("override", {})
        for name, record in records.items():
            if name in self.desired and not overrides.get(name, [False])[0]:
                record["before"] = without(record["before"], self.desired[name])
                record["written"] = without(record["written"], self.desired[name])
        if records == owed(cluster) or self.standstills(cluster):
            return False
        # An empty record stays while the service has the entry, which `run` would else read anew.
        kept = (its for name, its in records.items() if its["before"] or name in overrides)
        text = "\n".join(json.dumps(its, ensure_ascii=False, separators=(",", ":")) for its in kept)
        step = {"op": "add", "value": text} if text else {"op": "remove"}
        self.send(cluster, [{**step, "path": OWED_PATH}])
        return True

    def compare(self, holder: str, spec: Json, records: Json) -> list[Move]:
        autoscaling, moves = bool(spec.get("enableInTreeAutoscaling")), []
        groups, overrides = spec.get("workerGroupSpecs") or [], self.settings.get("override", {})
        for position, group in enumerate(groups):
            name = group["groupName"]
            where = f"Group {name!r} on {holder}"
            if name not in self.desired:
                continue
            in_force, size = overrides.get(name, (False, None))
            size = dig(records, name, "written", "minReplicas") or size
            if in_force:
                self.note("left alone", f"{where} has an override. `raydrift resume` ends it.")
                continue
            wanted = {
                f: n for f, n in self.desired[name].items() if f != "replicas" or not autoscaling
            }
            target = Counts.of({**group, **wanted})
            strict = "replicas" in wanted and self.settings.get("source") != "rayservice"
            if sum(each["groupName"] == name for each in groups) > 1:
                raise InvalidError(f"{where} exists twice.")
            if target.minimum > target.maximum or (strict and target.size != target.replicas):
                if not autoscaling or "minReplicas" in wanted or target.minimum != size:
                    raise InvalidError(f"{where} would have counts out of order: {target}.")
                self.note(
                    "left alone",
                    f"{where} has its minimum from an ended override, which only `raydrift run` "
                    "takes back. Or give minReplicas in `services`.",
                )
            elif target != Counts.of(group):
                moves.append(Move(position, group, autoscaling, target))
        return moves

    def standstills(self, cluster: Json) -> dict[str, str]:
        """Reasons to leave the whole cluster as it is."""
        mode, until = self.settings.get("mode"), self.settings.get("paused-until")
        specs, metas = (self.spec, cluster["spec"]), (self.meta, cluster["metadata"])
        queued = any(QUEUE in (meta.get("labels") or {}) for meta in metas)
        foreign = any(spec.get("managedBy") not in {None, "", KUBERAY} for spec in specs)
        reasons = {
            "observe": (self.policy["observe"] or mode == "observe") and "It is only observed.",
            "paused": until and f"It is paused until {until}.",
            "suspended": any(spec.get("suspend") for spec in specs) and "It is suspended.",
            "kueue": queued and mode != "enforce" and "A patch would bypass Kueue's quota.",
            "managed-elsewhere": foreign and "spec.managedBy names another controller.",
        }
        return {reason: message for reason, message in reasons.items() if message}

    def hold(self, cluster: str, moves: list[Move], held: list[Move], why: str, text: str) -> None:
        if held:
            self.note("held", text, cluster=cluster, reason=why)
            moves[:] = [move for move in moves if move not in held]

    def narrow(self, cluster: Json, moves: list[Move]) -> list[Move]:
        """The moves that no hold keeps back."""
        name = cluster["metadata"]["name"]
        hold = partial(self.hold, name, moves)
        if reasons := self.standstills(cluster):
            for reason, message in reasons.items():
                self.note("held", message, cluster=name, reason=reason)
            return []
        hold([m for m in moves if m.group.get("suspend")], "suspended", "A group is suspended.")
        strategy = dig(self.spec, "upgradeStrategy", "type")
        if strategy == "NewClusterWithIncrementalUpgrade" and len(self.roles) == 2:
            moves[:], wishes = only_higher_maximums(moves), [*moves]
            if moves != wishes:
                message = "During an incremental upgrade only a higher maxReplicas is applied."
                self.note("held", message, cluster=name, reason="incremental-upgrade")
        legacy = not dig(cluster, "metadata", "annotations", "ray.io/kuberay-version")
        if (
            legacy
            and self.roles[name] == "pending"
            and any(m.target[1:] != m.live[1:] for m in moves)
        ):
            message = "KubeRay before 1.2 recreates a pending cluster whose bounds change."
            hold(moves, "legacy-pending", message)
        pods = self.list_pods(name, moves) if any(move.lowers for move in moves) else []
        reshaped = [move for move in moves if move.shrinks and self.is_reshaped(name, move.group)]
        hold(reshaped, "reshaped", "The lower counts are meant for pods of another shape.")
        if self.scale_down != "any" and not has_given_up(cluster, pods):
            message = "KubeRay may still be creating pods, and would then choose which to delete."
            hold([m for m in moves if m.lacks_pods], "waiting-for-workers", message)
        if self.scale_down != "graceful":
            draining = [move for move in moves if move.shrinks and move.is_draining]
            hold(draining, "draining", "A drain has begun, which only `graceful` finishes.")
        self.limit_losses(cluster, moves)
        return moves

    def is_reshaped(self, cluster: str, group: Json) -> bool:
        """Admission may give a cluster more traits, so those count only if it is superseded."""
        own = self.own.get(group["groupName"], group)
        rolls = dig(self.spec, "upgradeStrategy", "type") != "None"
        superseded = not rolls or (len(self.roles) == 2 and self.roles[cluster] == "active")
        live, wanted = traits_of(group), traits_of(own)
        return shape_of(group) != shape_of(own) or bool(
            wanted - live or (superseded and live - wanted)
        )

    def limit_losses(self, cluster: Json, moves: list[Move]) -> None:
        lost, most = self.run.lost.get(cluster["metadata"]["uid"]), self.policy["maxScaleDown"]
        if lost is None and len(self.run.lost) >= self.policy["maxShrinks"]:
            most = 0
        if most is None:
            return
        if [m for m in moves if m.lose_at_most(max(0, most - (lost[m.name] if lost else 0)))]:
            message = "maxScaleDown or maxShrinks leaves the rest to later runs."
            self.note("held", message, cluster=name_of(cluster), reason="scale-down-limit")

    def workers_over_limit(self, cluster: Json, moves: list[Move]) -> int | None:
        spec, targets = cluster["spec"], {move.position: move.target for move in moves}
        groups = [(n, g) for n, g in enumerate(spec["workerGroupSpecs"]) if not g.get("suspend")]

        def pods(measure: str, counts: dict[int, Counts]) -> int:
            return sum(
                getattr(counts.get(n, Counts.of(group)), measure) * (group.get("numOfHosts") or 1)
                for n, group in groups
            )

        limit = self.policy["maxWorkers"]
        for measure in ("size", "maximum") if spec.get("enableInTreeAutoscaling") else ("size",):
            if limit is not None and pods(measure, targets) > max(limit, pods(measure, {})):
                return pods(measure, targets)
        return None

    def list_pods(self, cluster: str, moves: list[Move]) -> list[Json]:
        selector = f"ray.io/node-type=worker,ray.io/cluster={cluster}"
        pods = self.api.items(self.namespace, "pods", selector)
        for move in moves if pods is not None else ():
            labelled = ((p, p["metadata"]["labels"].get("ray.io/group")) for p in pods or ())
            move.pods = [pod for pod, group in labelled if group == move.name]
        return pods or []

    def ask_ray(self, cluster: Json, drains: list[str]) -> Ray:
        selector = f"ray.io/node-type=head,ray.io/cluster={name_of(cluster)}"
        heads = self.api.items(self.namespace, "pods", selector) or ()
        hosts = [dig(p, "status", "podIP") for p in heads if is_running(p) and not is_ending(p)]
        port = dig(cluster, "spec", "headGroupSpec", "rayStartParams", "port") or 6379
        if not (host := next(filter(None, hosts), None)):
            return Ray("No head pod is running.")
        return self.run.ask_ray(f"[{host}]:{port}" if ":" in host else f"{host}:{port}", drains)

    def spare_the_busy(self, cluster: Json, moves: list[Move]) -> dict[str, str]:
        """Narrows each move to the workers that are empty. Returns the pods to drain, by node."""
        ray, drains = None, {}
        for move in (move for move in moves if move.lowers and move.pods != []):
            replicas = sorted(move.replicas(), key=usefulness)
            going = [hosts for hosts in replicas if not any(map(may_run_ray, hosts))]
            reason, why = "workers-busy", "The autoscaler removes the workers that are idle."
            if move.pods is None:
                reason, why = "ray-unreachable", "This account may not list Pods."
            elif len(going) < move.loss and not move.autoscaling:
                ray = ray or self.ask_ray(cluster, [])
                reason = "ray-unreachable" if ray.problem else reason
                why = ray.problem or "The others are not idle, and only `raydrift run` moves work."
                states = [(hosts, ray.states_of(hosts)) for hosts in replicas]
                lost_anyway = sum("DRAINING" in each for _, each in states)
                going = [hosts for hosts, each in states if not each]
                idle = [hosts for hosts, each in states if each == {"IDLE"}]
                for hosts in idle[: max(0, move.loss - len(going) - lost_anyway)]:
                    going.append(hosts)
                    nodes = ((n, s, p) for p in hosts for n, s in ray.nodes_of(p).items())
                    drains.update({n: name_of(pod) for n, state, pod in nodes if state == "IDLE"})
            move.going = going[: move.loss]
            if move.lose_at_most(len(move.going)):
                message = f"Group {move.name!r} keeps {move.room(move.target)} replicas. {why}"
                self.note("held", message, cluster=name_of(cluster), reason=reason)
        return drains

    def carry_out(self, cluster: Json, moves: list[Move]) -> bool:
        """Whether it wrote anything. After a drain, the next reading finds those workers empty."""
        drains = self.spare_the_busy(cluster, moves) if self.scale_down == "graceful" else {}
        if (workers := self.workers_over_limit(cluster, moves)) is not None:
            message = f"The patch would allow {workers} worker pods, above maxWorkers."
            self.note("held", message, cluster=name_of(cluster), reason="worker-limit")
            return False
        if not drains or self.run.dry_run:
            return self.write(cluster, moves)
        steps = []
        for move in moves:  # marks first, so that a later run knows, even if this one is killed
            if pods := [name_of(p) for p in move.pods or () if name_of(p) in drains.values()]:
                names = list(dict.fromkeys([*move.named, *(MARK + pod for pod in pods)]))
                steps.append(names_step(move, names))
        self.send(cluster, steps)
        log("info", "draining", **self.where, cluster=name_of(cluster), pods=[*drains.values()])
        refused = self.ask_ray(cluster, list(drains)).refused
        self.run.undrained -= {MARK + pod for pod in drains.values()}
        self.run.undrained |= {MARK + drains[node] for node in refused}
        return True

    def write(self, cluster: Json, moves: list[Move]) -> bool:
        dry_run, steps, lines = self.run.dry_run, [], list[Json]()
        for move in moves:
            path = f"/spec/workerGroupSpecs/{move.position}"
            for field, old, new in move.changes:
                steps.append({"op": "add", "path": f"{path}/{field}", "value": new})
                change = {"group": move.name, "field": field, "old": old, "new": new}
                lines.append({"event": "would change" if dry_run else "changed", **change})
            if self.scale_down == "any" or move.autoscaling:
                continue
            pods = move.leaving() if move.lowers else []
            ended = self.run.undrained | {MARK + pod for pod in pods}
            if (names := [name for name in move.named if name not in ended] + pods) != move.named:
                steps.append(names_step(move, names))
            if pods:
                event = "would remove" if dry_run else "removing"
                lines.append({"event": event, "group": move.name, "pods": pods})
            elif move.shrinks:
                message = f"KubeRay chooses which workers leave group {move.name!r}, busy or not."
                lines.append({"level": "warning", "event": "spec warning", "message": message})
        if not steps:
            return False
        groups = self.send(cluster, steps)["spec"]["workerGroupSpecs"]
        if any(Counts.of(groups[move.position]) != move.target for move in moves):
            raise ApiError(
                f"A webhook or policy changed the patch of RayCluster {name_of(cluster)}."
            )
        self.run.count_losses(cluster["metadata"]["uid"], moves)
        for line in lines:
            log(**{"level": "info", **self.where, "cluster": name_of(cluster), **line})
        return True

    def send(self, cluster: Json, steps: list[Json]) -> Json:
        # The generation rises with each change of the spec, and a status update leaves it alone.
        # And the record of overrides changes with each `raydrift scale`.
        keys = ("uid", "generation", "labels", "ownerReferences", "deletionTimestamp")
        meta = cluster["metadata"]
        tests = [{"op": "test", "path": f"/metadata/{key}", "value": meta.get(key)} for key in keys]
        if "annotations" in meta:
            record = meta["annotations"].get(PREFIX + "owed")
            tests.append({"op": "test", "path": OWED_PATH, "value": record})
        query = "?fieldManager=raydrift" + ("&dryRun=All" if self.run.dry_run else "")
        path = self.path("rayclusters", meta["name"]) + query
        return self.api.send("PATCH", path, tests + steps)


def owed(cluster: Json) -> Json:
    """What the cluster records of overrides, by group."""
    records = {}
    for line in (dig(cluster, "metadata", "annotations", PREFIX + "owed") or "").split("\n"):
        with suppress(ValueError, LookupError, TypeError):
            its = json.loads(line)
            records[its["group"]] = {
                **its,
                **{key: dict(its[key]) for key in ("before", "written")},
            }
    return records


def without(counts: Json, managed: Json) -> Json:
    return {field: count for field, count in counts.items() if field not in managed}


def names_step(move: Move, names: list[str]) -> Json:
    strategy = {**move.group.get("scaleStrategy", {}), "workersToDelete": names}
    path = f"/spec/workerGroupSpecs/{move.position}/scaleStrategy"
    return {"op": "add", "path": path, "value": strategy}


def only_higher_maximums(moves: list[Move]) -> list[Move]:
    return [
        Move(move.position, move.group, move.autoscaling, move.live._replace(maximum=maximum))
        for move in moves
        if (maximum := move.target.maximum) > move.live.maximum and maximum >= move.live.minimum
    ]


def mend(run: Run, given: Json) -> None:
    """Ends with a reading that needs no patch, so a cluster that came meanwhile is not missed."""
    failure, setbacks = ApiError("Gave up, because the counts kept changing."), 0
    for _ in range(MOST_ROUNDS):
        try:
            service = Service(run, given)
            if service.patch() and not run.dry_run:
                continue
        except ApiError as error:
            if not error.passing:
                raise
            failure, setbacks = error, setbacks + 1
            time.sleep(min(0.05 * 2**setbacks, 4))
            continue
        for note in service.notes:
            log("info", **note)
        if unknown := service.unknown_groups():
            raise InvalidError(f"Neither the service nor its clusters have group {min(unknown)!r}.")
        return
    raise failure


def out_of_time(*_: object) -> None:
    log("error", "failed", message="Out of time, or asked to stop.")
    sys.exit(FAILED)


def read_options() -> Json:
    """One that is not given is absent, and is left to the installation that manages a service."""

    def limit(text: str) -> int | None:
        return None if text == "none" else int(text)

    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("services", nargs="+", type=json.loads, help="as the chart renders them")
    parser.add_argument("--credentials", type=Path, required=True, help="has token and ca.crt")
    parser.add_argument("--timeout", type=int, required=True)
    parser.add_argument("--dry-run", action="store_true", default=False)
    parser.add_argument("--selector")
    parser.add_argument("--observe", action=argparse.BooleanOptionalAction)
    parser.add_argument("--scale-down", dest="scaleDown", choices=CHOICES["scale-down"])
    parser.add_argument("--max-scale-down", dest="maxScaleDown", type=limit)
    parser.add_argument("--max-shrinks", dest="maxShrinks", type=int)
    parser.add_argument("--max-workers", dest="maxWorkers", type=limit)
    return vars(parser.parse_args())


def main() -> int:
    options = read_options()
    for number in (signal.SIGALRM, signal.SIGTERM):
        signal.signal(number, out_of_time)
    signal.alarm(options["timeout"])
    run, status = Run(options), 0
    for given in options["services"]:
        where = {"namespace": given["namespace"], "service": given["name"]}
        try:
            mend(run, given)
        except InvalidError as error:
            log("error", "invalid", **where, message=str(error))
            status = max(status, INVALID)
        except ApiError as error:
            log("error", "failed", **where, message=str(error))
            status = FAILED
    policy = " | ".join(sorted(run.policies))
    log("info", "summary", services=len(options["services"]), policy=policy, exit_status=status)
    return status


if __name__ == "__main__":
    sys.exit(main())
