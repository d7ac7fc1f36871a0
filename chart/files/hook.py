"""Gives a release's RayClusters their worker counts, where there is no raydrift image.

It needs only the standard library of Python 3.9. It decides as `raydrift run` does, and has the
same exit statuses and log events: tests/chart/test_hook_script.py holds both to one table.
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
import sys
import time
from dataclasses import dataclass
from datetime import datetime, timezone
from decimal import Decimal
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

    def send(self, method: str, path: str, body: list[Json] | None = None) -> Json:
        host, port = self._address
        link = http.client.HTTPSConnection(
            host, int(port), timeout=self._seconds, context=self._tls
        )
        headers = {"Authorization": f"Bearer {self._token}", "User-Agent": "raydrift"}
        headers["Content-Type"] = "application/json-patch+json"
        try:
            link.request(method, path, json.dumps(body) if body else None, headers)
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


def is_ahead(text: str) -> bool:
    """Whether an RFC 3339 time is still to come."""
    plain = re.sub(r"\.\d+", "", text.strip().upper().replace(" ", "T"))
    return datetime.strptime(plain, "%Y-%m-%dT%H:%M:%S%z") > datetime.now(timezone.utc)


def is_selected(labels: Json, expressions: list[Json]) -> bool:
    def holds(term: Json) -> bool:
        value = labels.get(term["key"])
        found = value in term["values"] if "values" in term else value is not None
        return bool(found == (term["operator"] in {"In", "Exists"}))

    return all(map(holds, expressions))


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


def is_ending(pod: Json) -> bool:
    ended = dig(pod, "status", "phase") in {"Succeeded", "Failed"}
    return ended or "deletionTimestamp" in pod["metadata"]


def usefulness(hosts: list[Json]) -> tuple[bool, bool, float, str]:
    """Least for a replica that is not running, then for one not Ready, then for the newest."""
    running, ready, created = True, False, 0.0
    for pod in hosts:
        status, ray = pod.get("status") or {}, pod["spec"]["containers"][0]["name"]
        states = [
            each["state"] for each in status.get("containerStatuses", ()) if each["name"] == ray
        ]
        running &= status.get("phase") == "Running" and all("running" in each for each in states)
        ready |= any(
            (c["type"], c["status"]) == ("Ready", "True") for c in status.get("conditions", ())
        )
        born = datetime.strptime(pod["metadata"]["creationTimestamp"], "%Y-%m-%dT%H:%M:%S%z")
        created = max(created, born.timestamp())
    return running, ready, -created, hosts[0]["metadata"]["name"]


@dataclass
class Move:
    """One worker group on its way to the desired counts."""

    position: int
    group: Json
    autoscaling: bool
    target: Counts
    pods: list[Json] | None = None  # None if they were not listed

    @property
    def name(self) -> str:
        return str(self.group["groupName"])

    @property
    def live(self) -> Counts:
        return Counts.of(self.group)

    @property
    def named(self) -> list[str]:
        return dig(self.group, "scaleStrategy", "workersToDelete") or []

    def room(self, counts: Counts) -> int:
        return counts.maximum if self.autoscaling else counts.size

    @property
    def lowers(self) -> bool:
        """Whether it would lose workers, if all that it has room for exist."""
        out_of_order = not 0 <= self.live.minimum <= self.live.maximum
        return out_of_order or self.room(self.target) < self.room(self.live)

    @property
    def shrinks(self) -> bool:
        if self.pods is None and self.autoscaling:  # `replicas` may be far below what runs
            return self.lowers
        if not (self.lowers and self.pods):
            return self.room(self.target) < self.live.size
        return self.room(self.target) < len(self.replicas() or self.pods)

    @property
    def is_draining(self) -> bool:
        marks = {f"draining:{pod['metadata']['name']}" for pod in self.pods or ()}
        unlisted = self.pods is None
        return any(n in marks or (unlisted and n.startswith("draining:")) for n in self.named)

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
        surplus = replicas[: max(0, len(replicas) - self.target.size)]
        pods = [*filter(is_ending, self.pods or ()), *(pod for hosts in surplus for pod in hosts)]
        return [name for pod in pods if (name := pod["metadata"]["name"]) not in self.named]


class Service:
    """One reading of a RayService and its clusters, and the patches that follow from it."""

    def __init__(self, api: Api, options: argparse.Namespace, given: Json) -> None:
        self.api, self.options, self.namespace = api, options, given["namespace"]
        self.where = {"namespace": self.namespace, "service": given["name"]}
        self.notes: list[Json] = []  # logged for the last reading only
        raw = api.get(self.path("rayservices", given["name"]))
        exists = raw and "deletionTimestamp" not in raw["metadata"]
        if not (
            raw and exists and is_selected(raw["metadata"].get("labels", {}), options.selector)
        ):
            raise InvalidError("There is no such RayService, or it does not match the selector.")
        self.meta, self.spec = raw["metadata"], raw["spec"]
        self.settings = read_settings(self.meta)
        self.desired = desired_counts(raw, self.settings, given)
        self.scale_down = self.settings.get("scale-down", options.scale_down)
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
            self.compare(f"RayService {self.meta['name']}", self.spec["rayClusterConfig"])
        compared = [
            (cluster, self.compare(f"RayCluster {cluster['metadata']['name']}", cluster["spec"]))
            for cluster in self.clusters
        ]
        plans = [(cluster, self.narrow(cluster, moves)) for cluster, moves in compared if moves]
        refusals = []
        for cluster, moves in plans:
            try:
                if moves:
                    self.write(cluster, moves)
            except ApiError as error:  # noqa: PERF203 - one cluster must not keep the other waiting
                refusals.append(error)
        if refusals:
            raise max(refusals, key=lambda error: error.passing)
        return any(moves for _, moves in plans)

    def compare(self, holder: str, spec: Json) -> list[Move]:
        autoscaling, moves = bool(spec.get("enableInTreeAutoscaling")), []
        groups, overrides = spec.get("workerGroupSpecs") or [], self.settings.get("override", {})
        for position, group in enumerate(groups):
            name = group["groupName"]
            where = f"Group {name!r} on {holder}"
            if name not in self.desired:
                continue
            in_force, size = overrides.get(name, (False, None))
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
            "observe": (self.options.observe or mode == "observe") and "It is only observed.",
            "paused": until and f"It is paused until {until}.",
            "suspended": any(spec.get("suspend") for spec in specs) and "It is suspended.",
            "kueue": queued and mode != "enforce" and "A patch would bypass Kueue's quota.",
            "managed-elsewhere": foreign and "spec.managedBy names another controller.",
        }
        return {reason: message for reason, message in reasons.items() if message}

    def narrow(self, cluster: Json, moves: list[Move]) -> list[Move]:
        """The moves that no hold keeps back."""
        name = cluster["metadata"]["name"]

        def hold(held: list[Move], reason: str, message: str) -> list[Move]:
            if held:
                self.note("held", message, cluster=name, reason=reason)
            return [move for move in moves if move not in held]

        if reasons := self.standstills(cluster):
            for reason, message in reasons.items():
                hold(moves, reason, message)
            return []
        moves = hold(
            [m for m in moves if m.group.get("suspend")], "suspended", "A group is suspended."
        )
        strategy = dig(self.spec, "upgradeStrategy", "type")
        if strategy == "NewClusterWithIncrementalUpgrade" and len(self.roles) == 2:
            moves, wishes = only_higher_maximums(moves), moves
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
            moves = hold(moves, "legacy-pending", message)
        self.list_pods(name, [move for move in moves if move.lowers])
        reshaped = [
            move
            for move in moves
            if move.shrinks
            and shape_of(move.group) != shape_of(self.own.get(move.name, move.group))
        ]
        moves = hold(reshaped, "reshaped", "The lower counts are meant for pods of another shape.")
        draining = [move for move in moves if move.shrinks and move.is_draining]
        moves = hold(draining, "draining", "A drain has begun, which only `raydrift run` finishes.")
        if self.scale_down == "graceful" and any(move.lowers for move in moves):
            message = "Only `raydrift run` can scale down gracefully, so no group shrinks."
            self.note("left alone", message, cluster=name)
            return [move for move in moves if not move.lowers]
        return moves

    def list_pods(self, cluster: str, moves: list[Move]) -> None:
        if not moves:
            return
        selector = quote(f"ray.io/node-type=worker,ray.io/cluster={cluster}")
        path = f"/api/v1/namespaces/{self.namespace}/pods?labelSelector={selector}"
        try:
            pods = self.api.send("GET", path)["items"]
        except ApiError as error:
            if error.status != 403:
                raise
            return
        for move in moves:
            move.pods = [
                p for p in pods if p["metadata"]["labels"].get("ray.io/group") == move.name
            ]

    def write(self, cluster: Json, moves: list[Move]) -> None:
        meta, dry_run = cluster["metadata"], self.options.dry_run
        where = {**self.where, "cluster": meta["name"]}
        # The generation rises with each change of the spec, and a status update leaves it alone.
        body = [
            {"op": "test", "path": f"/metadata/{key}", "value": meta.get(key)}
            for key in ("uid", "generation", "labels", "ownerReferences", "deletionTimestamp")
        ]
        lines: list[Json] = []
        for move in moves:
            path = f"/spec/workerGroupSpecs/{move.position}"
            for field, old, new in zip(DEFAULTS, move.live, move.target):
                if old != new:
                    body.append({"op": "add", "path": f"{path}/{field}", "value": new})
                    change = {"group": move.name, "field": field, "old": old, "new": new}
                    lines.append({"event": "would change" if dry_run else "changed", **change})
            if self.scale_down == "any" or move.autoscaling or not move.lowers:
                continue
            if pods := move.leaving():
                strategy = {
                    **move.group.get("scaleStrategy", {}),
                    "workersToDelete": move.named + pods,
                }
                body.append({"op": "add", "path": f"{path}/scaleStrategy", "value": strategy})
                event = "would remove" if dry_run else "removing"
                lines.append({"event": event, "group": move.name, "pods": pods})
            elif move.shrinks:
                message = f"KubeRay chooses which workers leave group {move.name!r}, busy or not."
                lines.append({"level": "warning", "event": "spec warning", "message": message})
        query = "?fieldManager=raydrift" + ("&dryRun=All" if dry_run else "")
        after = self.api.send("PATCH", self.path("rayclusters", meta["name"]) + query, body)
        if any(Counts.of(after["spec"]["workerGroupSpecs"][m.position]) != m.target for m in moves):
            raise ApiError(f"A webhook or policy changed the patch of RayCluster {meta['name']}.")
        for line in lines:
            log(**{"level": "info", **where, **line})


def only_higher_maximums(moves: list[Move]) -> list[Move]:
    return [
        Move(move.position, move.group, move.autoscaling, move.live._replace(maximum=maximum))
        for move in moves
        if (maximum := move.target.maximum) > move.live.maximum and maximum >= move.live.minimum
    ]


def mend(api: Api, options: argparse.Namespace, given: Json) -> None:
    """Ends with a reading that needs no patch, so a cluster that came meanwhile is not missed."""
    failure, setbacks = ApiError("Gave up, because the counts kept changing."), 0
    for _ in range(MOST_ROUNDS):
        try:
            service = Service(api, options, given)
            if service.patch() and not options.dry_run:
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("services", nargs="+", type=json.loads, help="as the chart renders them")
    parser.add_argument("--credentials", type=Path, required=True, help="has token and ca.crt")
    parser.add_argument("--selector", type=json.loads, required=True, help="as matchExpressions")
    parser.add_argument("--scale-down", choices=("any", "idle-first"), default="idle-first")
    parser.add_argument("--timeout", type=int, required=True)
    parser.add_argument("--observe", action="store_true")
    parser.add_argument("--dry-run", action="store_true")
    options = parser.parse_args()
    for number in (signal.SIGALRM, signal.SIGTERM):
        signal.signal(number, out_of_time)
    signal.alarm(options.timeout)
    api, status = Api(options.credentials, options.timeout / 3), 0
    for given in options.services:
        where = {"namespace": given["namespace"], "service": given["name"]}
        try:
            mend(api, options, given)
        except InvalidError as error:
            log("error", "invalid", **where, message=str(error))
            status = max(status, INVALID)
        except ApiError as error:
            log("error", "failed", **where, message=str(error))
            status = FAILED
    log("info", "summary", services=len(options.services), exit_status=status)
    return status


if __name__ == "__main__":
    sys.exit(main())
